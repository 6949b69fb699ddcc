"""The nodes that the local backend reports: this machine, or virtual ones that share it."""

import os
import socket
from collections.abc import Sequence
from dataclasses import replace

from scheduling.backends.protocol import GpuReport, NodeReport

# What confined runs leave to the portal and the system, whose needs grow with the machine.
KEPT_MB, KEPT_PART = 2048, 0.02


def this_machine(gpus: Sequence[GpuReport]) -> NodeReport:
    return NodeReport(socket.gethostname(), gpus, cpus=os.cpu_count() or 1, memory_mb=_memory_mb())


def virtual_cluster(nodes: int, gpus_each: int) -> list[NodeReport]:
    return [
        NodeReport(
            f"virtual-{node}",
            [_virtual_gpu(node, index) for index in range(gpus_each)],
            cpus=max(1, (os.cpu_count() or 1) // nodes),
            memory_mb=_memory_mb() // nodes,
        )
        for node in range(1, nodes + 1)
    ]


def memory_for_runs_mb() -> int:
    whole = _memory_mb()
    return max(whole - KEPT_MB - int(whole * KEPT_PART), whole // 2)


def with_memory_for_runs(node: NodeReport) -> NodeReport:
    """For confined runs, whose limits must add up to no more than there is.

    Outside work counts as holding its GPUs' proportion. Otherwise a run that started meanwhile would be given
    that too, and those after it would be given it again.
    """
    memory_mb = node.memory_mb * memory_for_runs_mb() // _memory_mb()
    outside_mb = sum(memory_mb // len(node.gpus) for gpu in node.gpus if gpu.outside_holder)
    return replace(node, memory_mb=memory_mb - outside_mb, outside_memory_mb=outside_mb)


def _virtual_gpu(node: int, index: int) -> GpuReport:
    # CUDA takes only an index or a name that starts with GPU- or MIG-, so this one selects nothing.
    return GpuReport(index, f"VIRTUAL-{node:04}-{index:04}", "Virtual GPU", virtual=True)


def _memory_mb() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
