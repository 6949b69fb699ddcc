"""From the Pods of a gang to how its run stands. Nothing here calls the cluster."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import datetime, timedelta

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.runs.claims import STOPPED_FIRST
from scheduling.backends.kubernetes.runs.silence import silent_since
from scheduling.backends.protocol import RunReport, RunState
from scheduling.backends.rank import KILLED, RankResult, report_of_gang

from .nodes import Node
from .pods import Pod

# What the kubelet says of a container that vanished, as when its node restarts.
VANISHED = ("ContainerStatusUnknown", "Unknown")
# How the kubelet words an eviction for going over a limit of the Pod's own. It has no code for that.
OVER_STORAGE_LIMIT = re.compile(
    "its local ephemeral storage limit|storage usage exceeds the total limit|Usage of EmptyDir volume"
)
# A job can write its own result, and must not be refunded hours by saying that it never started.
LONGEST_FAILED_START = timedelta(seconds=60)


@dataclass(frozen=True)
class Ending:
    """How one rank ended."""

    node: str
    at: datetime | None
    result: RankResult
    # Why it ended without an exit code.
    lost: str = ""
    remark: str = ""
    # It had a notice, and was killed before it could say whether that reached the job.
    maybe_noticed: bool = False

    @property
    def is_failure(self) -> bool:
        return bool(self.lost or self.result.error or self.result.exit_code or self.result.shut_down)


def ending_of(pod: Pod | None, nodes: Mapping[str, Node], now: datetime) -> Ending | None:
    """None while the rank may have a process."""
    if pod is None:
        return Ending("", None, RankResult(), lost="One of its Pods was removed from Kubernetes.")
    if pod.ended:
        ending = _ending(pod)
        if ending.lost:
            return replace(ending, at=silent_since(pod) or ending.at)
        # The rank that failed may only have been the first to notice that this one was lost.
        return _halted(ending) if names.HALTED in pod.annotations else ending
    if not pod.node:
        return None
    if (node := nodes.get(pod.node)) is None:
        return Ending(
            pod.node, silent_since(pod), RankResult(), lost=f"{pod.node} was removed from Kubernetes."
        )
    # Only its kubelet can end a Pod, so on a silent node a deleted one would stay for ever.
    if not node.ready and pod.deleted_by and pod.deleted_by <= now:
        since = silent_since(pod) or node.since
        return Ending(pod.node, since, RankResult(), lost=f"{pod.node} stopped answering.")
    return None


def report_on(
    pods: Sequence[Pod | None], endings: Sequence[Ending | None], pulls: Mapping[str, str]
) -> RunReport:
    """The first two are by rank. For `pulls`, see pulls.py."""
    present = [pod for pod in pods if pod]
    beginnings = [pod.began_at for pod in present if pod.began_at]
    # A dispatcher may be lost between two ranks, and the last is owed the whole slice too.
    started_at = max(beginnings) if beginnings and len(beginnings) == len(present) else None
    if all(endings):
        return replace(_final_report([ending for ending in endings if ending]), started_at=started_at)

    noticed = any(_had_notice(pod) for pod in present)
    if started_at:
        return RunReport(RunState.RUNNING, noticed=noticed, started_at=started_at)
    unstarted = [pod for pod in present if pod.started_at is None and pod.uid not in pulls]
    if not unstarted:
        pull = next((pulls[pod.uid] for pod in present if pod.uid in pulls), "")
        return RunReport(RunState.STARTING, noticed=noticed, error=pull, is_progressing=True)
    # Blame no rank that was stopped because of another, and rather one that has more than a status to tell.
    slowest = min(unstarted, key=lambda pod: (names.HALTED in pod.annotations, ":" not in _wait_of(pod)))
    return RunReport(
        RunState.STARTING, noticed=noticed, error=_wait_of(slowest), failed_node=slowest.meant_for
    )


def _final_report(endings: Sequence[Ending]) -> RunReport:
    # Of several ranks that did not start, one with a reason of its own tells most.
    telling = sorted(endings, key=lambda ending: ending.result.error == STOPPED_FIRST)
    report = report_of_gang({ending.node: ending.result for ending in telling})
    if lost := next((ending for ending in endings if ending.lost), None):
        report = replace(report, state=RunState.LOST, exit_code=None, error=lost.lost, failed_node=lost.node)
    if not report.noticed and any(ending.maybe_noticed for ending in endings):
        report = replace(report, noticed=None)
    # A gang does no work without one of its ranks, however long the loss takes to show.
    lost_at = min((ending.at for ending in endings if ending.lost and ending.at), default=None)
    return replace(
        report,
        ended_at=lost_at or max((ending.at for ending in endings if ending.at), default=None),
        error=report.error or next((ending.remark for ending in endings if ending.remark), ""),
    )


def _ending(pod: Pod) -> Ending:
    result = RankResult.parse(pod.exit.message) if pod.exit else None
    if result and result.error and _ran_long(pod):
        result = None
    ending = Ending(pod.meant_for, pod.finished_at, result or RankResult())
    if pod.awaits_go:
        return replace(ending, result=RankResult(error=_wait_of(pod)))
    cut_short = pod.exit and pod.exit.code and (pod.disruption or pod.exit.reason == "OOMKilled")
    # A node that shuts down sends SIGTERM to every process, and many jobs then save and exit with 0.
    maybe_shut_down = _vanished(pod) and not (result and result.done)
    # A result shows that rank.sh saw the job end, even if the Pod was deleted afterwards.
    if result and not (cut_short or maybe_shut_down):
        return ending
    return _without_result(pod, ending)


def _without_result(pod: Pod, ending: Ending) -> Ending:
    code, reason = (pod.exit.code, pod.exit.reason) if pod.exit else (KILLED, "")
    ended_at = pod.finished_at.timestamp() if pod.finished_at else math.inf
    exited = replace(ending, result=RankResult(code, ended_at), maybe_noticed=_had_notice(pod))
    if reason == "OOMKilled":
        return replace(exited, remark=f"It ran out of memory on {pod.node}.")
    if OVER_STORAGE_LIMIT.search(pod.disruption):
        return replace(exited, result=RankResult(ended_at=ended_at), remark=pod.disruption)
    if pod.disruption:
        return replace(ending, lost=f"Kubernetes ended its Pod on {pod.node}. {pod.disruption}")
    if names.KILLED in pod.annotations:
        return exited
    if pod.deleted_by and names.LINGERED not in pod.annotations:
        return replace(ending, lost=f"Its Pod on {pod.node} was deleted in Kubernetes.")
    if _vanished(pod):
        return replace(ending, lost=f"Its container on {pod.node} vanished, as when a node restarts.")
    return exited


def _halted(ending: Ending) -> Ending:
    """It was killed for another rank's failure, which is what the run must report."""
    result = RankResult() if ending.result.error else ending.result
    return replace(ending, result=replace(result, ended_at=math.inf, noticed=False))


def _vanished(pod: Pod) -> bool:
    return pod.exit is not None and pod.exit.reason in VANISHED


def _ran_long(pod: Pod) -> bool:
    return bool(pod.began_at and pod.finished_at and pod.finished_at - pod.began_at > LONGEST_FAILED_START)


def _had_notice(pod: Pod) -> bool:
    return bool(pod.annotations.get(names.ORDER)) and names.HALTED not in pod.annotations


def _wait_of(pod: Pod) -> str:
    """What keeps, or kept, the rank from starting."""
    if names.UNSTARTED in pod.annotations:
        return pod.annotations[names.UNSTARTED] or STOPPED_FIRST
    if pod.disruption or pod.waits_for:
        return pod.disruption or pod.waits_for
    if pod.exit and (names.LINGERED in pod.annotations or not pod.deleted_by):
        return f"{pod.exit.reason}: {pod.exit.message or 'Its container ended before the job began.'}"[:500]
    return "Its Pod was deleted in Kubernetes." if pod.ended else ""
