"""Nodes, CPU jobs and their runs, as planning.py sees them. Times are Unix seconds."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from .amounts import Amount, default_memory_mb


@dataclass(frozen=True, slots=True)
class Needs:
    cpus: int
    # 0 if the job names none.
    memory_mb: int
    # What is left of its time limit, and its grace.
    length_s: int
    labels: frozenset[str] = frozenset()
    excluded_nodes: frozenset[int] = frozenset()


@dataclass(frozen=True, slots=True)
class Waiting:
    job: int
    owner: int
    needs: Needs
    # False while another of its pools may start it, or make room for it.
    may_preempt: bool = True


@dataclass(frozen=True, slots=True)
class Guest:
    """A live run of a CPU job."""

    # A later run has a higher one.
    run: int
    owner: int
    amount: Amount
    grace_s: int = 0
    kill_at: int | None = None


@dataclass(slots=True)
class Host:
    id: int
    # Without what outside work holds, and with it.
    size: Amount
    full_size: Amount
    threads_per_core: int = 1
    labels: frozenset[str] = frozenset()
    # Whether orders reach it, and whether it takes new runs too.
    is_reachable: bool = True
    is_open: bool = True
    is_draining: bool = False
    maintenance: Sequence[tuple[int, int]] = ()

    held_with_gpus: Amount = field(default_factory=Amount)
    # What jobs would get with its free GPUs. CPU jobs may borrow that.
    of_free_gpus: Amount = field(default_factory=Amount)
    # What is left when each of its GPUs has its part.
    kept: Amount = field(default_factory=Amount)
    has_starting_gpu_run: bool = False
    # Its free GPUs are promised to a job, so it lends nothing more.
    is_promised: bool = False
    # Jobs wait for GPUs in its engine's own line, and start there unannounced. So it takes its loans back.
    is_contended: bool = False
    guests: list[Guest] = field(default_factory=list)

    @property
    def for_guests(self) -> Amount:
        """The most that CPU jobs may fill it to now."""
        lends = not (self.is_promised or self.is_contended)
        return self.size - self.held_with_gpus - (Amount() if lends else self.of_free_gpus)

    @property
    def used(self) -> Amount:
        return sum((guest.amount for guest in self.guests), Amount())

    def amount_for(self, needs: Needs) -> Amount:
        memory_mb = needs.memory_mb or default_memory_mb(needs.cpus, self.full_size.memory_mb)
        return Amount(needs.cpus, memory_mb).in_whole_cores(self.threads_per_core)

    def suits(self, needs: Needs) -> bool:
        is_allowed = self.id not in needs.excluded_nodes and needs.labels <= self.labels
        return is_allowed and self.amount_for(needs).fits_in(self.full_size)

    def is_clear(self, start: int, end: int) -> bool:
        """Of maintenance."""
        return not any(since < end and start < until for since, until in self.maintenance)
