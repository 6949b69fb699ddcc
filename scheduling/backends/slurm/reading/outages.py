"""Nodes that went down under a run. Slurm learns of that late, and may record the run as completed."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta
from typing import Any, Self

from scheduling.backends.protocol import Intervention, RunReport, RunState
from scheduling.backends.slurm.config import Config

from . import fields
from .nodes import states_of


@dataclass(frozen=True)
class Outages:
    # By node.
    booted_at: Mapping[str, datetime]
    # For those that Slurm has given up on: the latest that they can have stopped.
    silent_by: Mapping[str, datetime]

    @classmethod
    def read(cls, listed: Sequence[Mapping[str, Any]], config: Config) -> Self:
        booted_at = {node["name"]: at for node in listed if (at := fields.moment(node.get("boot_time")))}
        silent_by = {
            node["name"]: at - timedelta(seconds=config.waits_for_nodes_s)
            for node in listed
            if "DOWN" in states_of(node) and node["reason"].startswith("Not responding")
            if (at := fields.moment(node["reason_changed_at"]))
        }
        return cls(booted_at, silent_by)

    def applied_to(self, report: RunReport, *, has_just_left: bool) -> RunReport:
        """The run as lost, and ended when its node stopped, if one did.

        A job whose end came from a node on its way down is COMPLETING until that node is back or given up
        on. So an outage after the end counts too, if the job `has_just_left` that state.
        """
        if not (report.started_at and report.ended_at):
            return report
        if report.intervention not in (None, Intervention.REQUEUED):
            return report
        stops = [(self.silent_by[node], node) for node in report.nodes if node in self.silent_by]
        stops += [
            (booted_at, node)
            for node in report.nodes
            if (booted_at := self.booted_at.get(node)) and booted_at > report.started_at
        ]
        if not stops:
            return report
        stopped_at, node = min(stops)
        if stopped_at > report.ended_at and not has_just_left:
            return report
        return replace(
            report,
            state=RunState.LOST,
            ended_at=max(report.started_at, min(stopped_at, report.ended_at)),
            exit_code=None,
            intervention=None,
            error=f"{node} {'stopped answering' if node in self.silent_by else 'restarted'}.",
            failed_node=node,
        )
