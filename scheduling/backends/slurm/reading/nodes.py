"""A partition's nodes and GPUs."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

from scheduling.backends.protocol import BackendError, GpuReport, NodeReport
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.config import Config

from . import fields
from .records import HOLDING, Record

SILENT = {"DOWN", "NOT_RESPONDING", "FUTURE", "UNKNOWN", "ERROR"}
# Not RESERVED: reservations.py reads those, with their ends.
CLOSED = ("DRAIN", "FAIL", "MAINTENANCE", "REBOOT_REQUESTED", "REBOOT_ISSUED", "INVALID_REG")


def list_nodes(commands: Commands, config: Config, partition: str) -> list[Mapping[str, Any]]:
    # From Slurm 23 on, sinfo groups alike nodes, and scontrol has learnt JSON.
    command = ["sinfo"] if config.release < (23,) else ["scontrol", "--all", "show", "nodes"]
    return [node for node in commands.json(*command)["nodes"] if partition in node["partitions"]]


def use_of(listed: Sequence[Mapping[str, Any]]) -> list[object]:
    """This shows it when Slurm ends a job by itself, as at a time limit or on a silent node."""
    return [node.get(name) for node in listed for name in ("state", "state_flags", "alloc_cpus", "gres_used")]


def read_nodes(
    commands: Commands, config: Config, partition: str, listed: Sequence[Mapping[str, Any]]
) -> list[NodeReport]:
    switches = _switches(commands, config)
    reports = [report for node in listed if (report := _report(node, switches)).gpus]
    if not reports:
        raise BackendError(f"Slurm has no node with GPUs in a partition named {partition}.")
    state = commands.text("sinfo", "--noheader", f"--partition={partition}", "--format=%a").strip()
    if state in ("down", "inact", "inactive"):  # one that drains still starts the jobs that it has
        return [replace(node, closed_because=f"Slurm has the partition as {state}.") for node in reports]
    return reports


def less_outside_work(nodes: Sequence[NodeReport], outside: Sequence[Record]) -> list[NodeReport]:
    holders: dict[tuple[str, int], str] = {}
    cpus: Counter[str] = Counter()
    memory_mb: Counter[str] = Counter()
    for record in outside:
        for name in record.nodes if record.state in HOLDING else ():
            cpus[name] += fields.resource(record.resources, "cpu") // len(record.nodes)
            memory_mb[name] += fields.resource(record.resources, "mem") // len(record.nodes)
            for index in record.gpu_indices.get(name, ()):
                holders[name, index] = f"{record.owner} (job {record.id})"
    return [
        replace(
            node,
            gpus=[replace(gpu, outside_holder=holders.get((node.name, gpu.index), "")) for gpu in node.gpus],
            cpus=max(0, node.cpus - cpus[node.name]),
            memory_mb=max(0, node.memory_mb - memory_mb[node.name]),
            outside_cpus=min(node.cpus, cpus[node.name]),
            outside_memory_mb=min(node.memory_mb, memory_mb[node.name]),
        )
        if node.name in cpus
        else node
        for node in nodes
    ]


def states_of(node: Mapping[str, Any]) -> set[str]:
    return {state.upper() for state in [*fields.words(node["state"]), *node.get("state_flags", ())]}


def type_label(gpu_type: str) -> str:
    return f"gpu:{gpu_type}"


def _report(node: Mapping[str, Any], switches: Mapping[str, str]) -> NodeReport:
    name = node["name"]
    states = states_of(node)
    types = [kind for kind, count in fields.gpus_by_type(node["gres"]) for _ in range(count)]
    closed = next((state for state in CLOSED if state in states), "")
    return NodeReport(
        name,
        [GpuReport(index, f"{name}/{index}", kind or "GPU") for index, kind in enumerate(types)],
        cpus=node.get("effective_cpus") or node["cpus"],
        memory_mb=node["real_memory"] - node.get("specialized_memory", 0),
        labels=frozenset([*fields.words(node["active_features"]), *map(type_label, filter(None, types))]),
        switch=switches.get(name, ""),
        reachable=not states & SILENT,
        closed_because=closed
        and f"Slurm has it as {closed}" + (f": {node['reason']}" if node["reason"] else ""),
        address=node["address"],
        threads_per_core=node.get("threads") or 1,
    )


def _switches(commands: Commands, config: Config) -> dict[str, str]:
    if not (config.mentions("TopologyPlugin", "tree") or config.mentions("TopologyPlugin", "block")):
        return {}
    leaves = re.findall(
        r"^(?:SwitchName=(\S+) Level=0|BlockName=(\S+)) .*?Nodes=(\S+)",
        commands.text("scontrol", "show", "topology"),
        re.MULTILINE,
    )
    return {name: switch or block for switch, block, nodes in leaves for name in fields.node_names(nodes)}
