"""Nodes and their GPUs, and what work from outside the portal holds of them."""

import hashlib
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from datetime import datetime

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.options import Options
from scheduling.backends.kubernetes.runs.template import Template
from scheduling.backends.kubernetes.state import StateFolder
from scheduling.backends.protocol import GpuReport, NodeReport, OutsideReport

from .nodes import Node
from .pods import Pod
from .resources import MEBIBYTE
from .slots import assign_slots

# Holds a node's unhealthy slots, beside the uids of Pods.
UNHEALTHY = "unhealthy"


def node_reports(
    options: Options, nodes: Sequence[Node], *, own: Iterable[Pod], others: Iterable[Pod]
) -> list[NodeReport]:
    template = Template.parse_or_empty(options)
    own_on = _by_node(own)
    others_on = _by_node(pod for pod in others if pod.holds_resources)
    state = StateFolder(options)
    before = state.read_slots()
    slots = {
        node.name: _slots(options, node, own_on[node.name], others_on[node.name], before.get(node.name, {}))
        for node in nodes
    }
    if (taken := {name: holders for name, holders in slots.items() if holders}) != before:
        state.write_slots(taken)
    return [_report(options, template, node, others_on[node.name], slots[node.name]) for node in nodes]


def outside_reports(options: Options, pods: Iterable[Pod], since: datetime | None) -> list[OutsideReport]:
    return [
        OutsideReport(
            key=pod.uid,
            name=f"pod {pod.name}",
            owner=pod.namespace,
            account=pod.namespace,
            gpus=pod.requests[options.gpu_resource] // 1000,
            nodes=[pod.node],
            started_at=pod.bound_at,
            ended_at=pod.finished_at if pod.ended else None,
            run_key=pod.labels.get(names.RUN, "")
            if pod.labels.get(names.INSTALL) == options.install_id
            else "",
        )
        for pod in pods
        if pod.requests[options.gpu_resource] or _is_own_cpu_run(options, pod)
        if (pod.holds_resources or _ended_since(pod, since))
    ]


def _is_own_cpu_run(options: Options, pod: Pod) -> bool:
    """After a restore its job must not be started again. The Pods that tidy up have no such annotation."""
    return pod.labels.get(names.INSTALL) == options.install_id and pod.annotations.get(names.GPUS) == ""


def _ended_since(pod: Pod, since: datetime | None) -> bool:
    # A run of the portal's that has ended is in the ledger already.
    if names.RUN in pod.labels or since is None or pod.finished_at is None:
        return False
    return pod.finished_at >= since.replace(microsecond=0)


def _by_node(pods: Iterable[Pod]) -> dict[str, list[Pod]]:
    by_node = defaultdict(list)
    for pod in sorted(pods, key=lambda pod: pod.uid):
        by_node[pod.meant_for].append(pod)
    return by_node


def _slots(
    options: Options,
    node: Node,
    own: Sequence[Pod],
    others: Sequence[Pod],
    before: Mapping[str, Sequence[int]],
) -> dict[str, list[int]]:
    uuids = _uuids(options, node)

    def slots_of(pods: Iterable[Pod]) -> set[int]:
        named = {uuid for pod in pods for uuid in pod.annotations.get(names.GPUS, "").split(",")}
        return {slot for slot, uuid in enumerate(uuids) if uuid in named}

    wanted = {pod.uid: pod.requests[options.gpu_resource] // 1000 for pod in others}
    wanted[UNHEALTHY] = len(uuids) - node.allocatable[options.gpu_resource] // 1000
    return assign_slots(
        {holder: number for holder, number in wanted.items() if number > 0},
        count=len(uuids),
        held=slots_of(pod for pod in own if pod.holds_resources),
        promised=slots_of(own),
        before=before,
    )


def _report(
    options: Options, template: Template, node: Node, others: Sequence[Pod], slots: Mapping[str, list[int]]
) -> NodeReport:
    holders = {slot: f"{pod.namespace} (pod {pod.name})" for pod in others for slot in slots.get(pod.uid, [])}
    gpus = [
        GpuReport(
            index=slot,
            uuid=uuid,
            model=model_of(options, node),
            healthy=slot not in slots.get(UNHEALTHY, []),
            outside_holder=holders.get(slot, ""),
        )
        for slot, uuid in enumerate(_uuids(options, node))
    ]
    # Each GPU may go to a Pod of its own, with its own sidecars.
    taken = [pod.requests for pod in others] + [template.sidecar_requests] * len(gpus)
    left = node.allocatable - sum(taken, Counter())
    # Pods without GPUs are mostly those that every node has for good.
    passing = sum((pod.requests for pod in others if slots.get(pod.uid)), Counter())
    return NodeReport(
        name=node.name,
        gpus=gpus,
        cpus=left["cpu"] // 1000,
        memory_mb=left["memory"] // 1000 // MEBIBYTE,
        outside_cpus=passing["cpu"] // 1000,
        outside_memory_mb=passing["memory"] // 1000 // MEBIBYTE,
        labels=frozenset(f"{key}={value}" for key, value in node.labels.items()),
        switch=node.labels.get(options.switch_label, ""),
        reachable=node.ready,
        closed_because=node.closed_because(template.tolerations, strict_groups=template.has_strict_groups),
    )


def model_of(options: Options, node: Node) -> str:
    """NVIDIA's feature discovery sets this label."""
    return node.labels.get(f"{options.gpu_resource}.product", options.gpu_resource)


def _uuids(options: Options, node: Node) -> list[str]:
    # A node's name may be far longer than a GPU's.
    stem = node.name if len(node.name) <= 80 else hashlib.sha256(node.name.encode()).hexdigest()
    return [f"{stem}/{slot}" for slot in range(node.capacity[options.gpu_resource] // 1000)]
