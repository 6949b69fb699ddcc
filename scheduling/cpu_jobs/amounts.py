"""How a node's CPUs and memory are divided between its GPUs and the CPU jobs, which have no GPU."""

import math
from dataclasses import dataclass

from gpuportal.core.lib.amounts import format_number
from gpuportal.core.lib.plurals import counted

MB_PER_GB = 1024
USUAL_KEPT_PERCENT = 5
MOST_DEFAULT_MB_PER_CPU = 4 * MB_PER_GB


@dataclass(frozen=True, slots=True)
class Amount:
    cpus: int = 0
    memory_mb: int = 0

    def __add__(self, other: "Amount") -> "Amount":
        return Amount(self.cpus + other.cpus, self.memory_mb + other.memory_mb)

    def __sub__(self, other: "Amount") -> "Amount":
        return Amount(self.cpus - other.cpus, self.memory_mb - other.memory_mb)

    def __mul__(self, times: int) -> "Amount":
        return Amount(self.cpus * times, self.memory_mb * times)

    def __str__(self) -> str:
        memory = f" and {format_number(self.memory_mb / MB_PER_GB)} GiB" if self.memory_mb else ""
        return f"{counted(self.cpus, 'CPU')}{memory}"

    def fits_in(self, room: "Amount") -> bool:
        return self.cpus <= room.cpus and self.memory_mb <= room.memory_mb

    def in_whole_cores(self, threads_per_core: int) -> "Amount":
        return Amount(self.cpus + -self.cpus % threads_per_core, self.memory_mb)


def part_per_gpu(
    size: Amount,
    gpus: int,
    *,
    kept_percent: float,
    threads_per_core: int = 1,
    is_enforced: bool = True,
    is_wanted: bool = False,
) -> Amount:
    """What a job that names neither gets for each GPU: the node's proportion, less what is kept.

    Memory is always kept, so that whether a job runs out of it is no matter of luck. On an engine CPUs come
    in large steps, so they are kept only while a CPU job `is_wanted`, and a GPU never gives up its last core.
    """
    if not gpus:
        return Amount()
    cores, memory_mb = size.cpus // gpus // threads_per_core, size.memory_mb // gpus
    if is_wanted or not is_enforced:
        cores = max(_less(cores, kept_percent), min(cores, 1) if is_enforced else 0)
    return Amount(cores * threads_per_core, _less(memory_mb, kept_percent))


def default_memory_mb(cpus: int, node_memory_mb: int) -> int:
    """For a CPU job that names none. It is small enough to run beside busy GPUs."""
    return max(1, min(cpus * MOST_DEFAULT_MB_PER_CPU, node_memory_mb * USUAL_KEPT_PERCENT // 100))


def _less(amount: int, percent: float) -> int:
    return amount - math.ceil(amount * percent / 100)
