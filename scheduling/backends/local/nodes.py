"""The nodes that the local backend reports: this machine, or virtual ones that share it."""

import os
import socket
from collections.abc import Sequence

from scheduling.backends.protocol import GpuReport, NodeReport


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


def _virtual_gpu(node: int, index: int) -> GpuReport:
    # CUDA takes only an index or a name that starts with GPU- or MIG-, so this one selects nothing.
    return GpuReport(index, f"VIRTUAL-{node:04}-{index:04}", "Virtual GPU", virtual=True)


def _memory_mb() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE") // 2**20
