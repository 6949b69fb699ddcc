"""What a job that was submitted to Slurm asks of the hardware, in the planner's terms."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from scheduling.backends.protocol import NodeReport
from scheduling.backends.slurm.reading import fields
from scheduling.backends.slurm.reading.nodes import type_label
from scheduling.backends.slurm.reading.records import Record

from .constraints import Unplannable, plain_features, satisfies

GPU_REQUESTS = ("tres_per_node", "tres_per_job", "tres_per_task", "tres_per_socket")


def wants_gpus(record: Record) -> bool:
    asked = any(fields.gpu_count(record.details.get(name, "")) for name in GPU_REQUESTS)
    return asked or record.mark.gpus > 0 or "exclusive" in record.mark.notes


def needs_of(record: Record, nodes: Sequence[NodeReport], *, counts_memory: bool) -> dict[str, Any]:
    """Fields of a `Submission`. `nodes` are whole, with nothing taken off for outside work."""
    job = record.details
    labels, excluded = _where(job, nodes)
    suitable = [node for node in nodes if labels <= node.labels and node.name not in excluded] or nodes
    largest = max(suitable, key=lambda node: (len(node.gpus), node.cpus, node.memory_mb))
    where = {"labels": labels, "excluded_nodes": excluded}
    node_count, size = len(record.nodes) or _fewest_nodes(job, largest.cpus), len(largest.gpus)
    if 0 < len(fields.node_names(job["required_nodes"])) < node_count:
        raise Unplannable("--nodelist must name all of the job's nodes, or none.")
    if "exclusive" in record.mark.notes:
        node_count = max(node_count, math.ceil(_shape(record, node_count, size)[0] / size))
        return where | {"gpus": size * node_count, "gpus_per_node": size}

    gpus, gpus_per_node = _shape(record, node_count, size)
    on_a_node = gpus_per_node or min(gpus, size)
    cpus = _cpus_on_a_node(job, gpus, on_a_node)
    memory_mb = (
        fields.gpu_count(job["memory_per_tres"]) * on_a_node
        or fields.number(job["memory_per_node"])
        or fields.number(job["memory_per_cpu"]) * cpus
        # No limit means all of it.
        or (largest.memory_mb if counts_memory else 0)
    )
    return where | {
        "gpus": gpus,
        "gpus_per_node": gpus_per_node,
        "cpus_per_gpu": _per_gpu(cpus, on_a_node, largest.cpus),
        "memory_mb_per_gpu": _per_gpu(memory_mb, on_a_node, largest.memory_mb),
    }


def _fewest_nodes(job: Mapping[str, Any], node_cpus: int) -> int:
    """Slurm's own `node_count` is a guess while a job waits: Slurm 22 says 2 for `-N1 -n3 -c4`."""
    tasks = fields.number(job["tasks"]) or 1
    cpus_per_task = max(1, fields.number(job["cpus"]) // tasks)
    tasks_per_node = fields.number(job["tasks_per_node"]) or max(1, node_cpus // cpus_per_task)
    return max(fields.resource(job["tres_req_str"], "node"), math.ceil(tasks / tasks_per_node))


def _shape(record: Record, node_count: int, node_size: int) -> tuple[int, int]:
    """Its GPUs, and how many must be on each node: 0 where the planner may choose."""
    job = record.details
    in_all = fields.gpu_count(job["tres_per_job"]) or record.mark.gpus
    if fields.gpu_count(job["tres_per_socket"]):
        raise Unplannable(
            "With --gpus-per-socket, only Slurm knows how many GPUs it gets. Use --gpus-per-node."
        )
    if per_node := fields.gpu_count(job["tres_per_node"]):
        return max(in_all, per_node * node_count), per_node

    per_task = fields.gpu_count(job["tres_per_task"])
    in_all = in_all or per_task * (fields.number(job["tasks"]) or node_count)
    if record.nodes and in_all % node_count:
        return in_all, 0  # it has started, so this division is Slurm's and not its owner's
    if node_count > 1:
        if in_all % node_count:
            raise Unplannable(
                f"{in_all} GPUs do not divide evenly over {node_count} nodes. Use --gpus-per-node."
            )
        return in_all, in_all // node_count
    if per_task and in_all > node_size and node_size % per_task:
        # Filling a node would split a task.
        sizes = range(per_task, node_size + 1, per_task)
        return in_all, max((size for size in sizes if in_all % size == 0), default=per_task)
    return in_all, 0


def _cpus_on_a_node(job: Mapping[str, Any], gpus: int, on_a_node: int) -> int:
    if per_gpu := fields.gpu_count(job["cpus_per_tres"]):
        return per_gpu * on_a_node
    even_part = math.ceil(fields.number(job["cpus"]) * on_a_node / gpus)
    return max(even_part, fields.number(job["minimum_cpus_per_node"]))


def _per_gpu(amount: int, gpus: int, node_has: int) -> int:
    """Rounded up, unless that alone would make it too large for the node."""
    rounded_up = math.ceil(amount / gpus)
    return min(rounded_up, node_has // gpus) if amount <= node_has else rounded_up


def _where(job: Mapping[str, Any], nodes: Sequence[NodeReport]) -> tuple[frozenset[str], frozenset[str]]:
    """The labels that it needs, and the nodes that it must keep off."""
    labels = {type_label(kind) for name in GPU_REQUESTS for kind, _ in fields.gpus_by_type(job[name]) if kind}
    excluded = set(fields.node_names(job["excluded_nodes"]))
    if (features := plain_features(job["features"])) is not None:
        labels.update(features)
    else:
        excluded.update(node.name for node in nodes if not satisfies(node.labels, job["features"]))

    if required := set(fields.node_names(job["required_nodes"])):
        excluded.update(node.name for node in nodes if node.name not in required)
    return frozenset(labels), frozenset(excluded & {node.name for node in nodes})
