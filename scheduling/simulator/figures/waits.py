"""The waits that the rules promise to keep short, and all waits by job size."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass

from scheduling.planner.snapshot import Settings

from ..paths import lineage
from .accounts import AccountHistory
from .arithmetic import percentile
from .history import JobHistory, Wait

LARGE_GPUS = 32
LONG_WAIT_S = 300
# The largest job of each size class but the last, and the classes' names.
SIZE_LIMITS = (1, 4, 8, 31, 63)
SIZE_NAMES = ("1", "2–4", "5–8", "9–31", "32–63", "64+")

Accounts = Mapping[str, AccountHistory]


@dataclass(frozen=True, slots=True)
class SizeWaits:
    """Waits for a first start."""

    gpus: str
    jobs: int
    never_started: int
    p50_s: int | None
    p90_s: int | None


def quick_waits_s(funded: Iterable[JobHistory]) -> list[int]:
    """A person has one quick job at a time, so those sent while another is unfinished do not count."""
    settings = Settings()
    waits = []
    last_ends: dict[str, int] = {}
    for history in funded:
        job = history.job
        is_quick_sized = job.gpus <= settings.quick_max_gpus and job.slice_s <= settings.quick_max_slice_s
        if is_quick_sized and job.submit_s >= last_ends.get(job.user, 0):
            last_ends[job.user] = history.demand.end_s
            waits.append(history.first_wait_s)
    return waits


def within_share_waits_s(funded: Iterable[JobHistory], accounts: Accounts) -> list[int]:
    return [wait.length_s for history in funded for wait in _waits_within_share(history, accounts)]


def large_waits(funded: Iterable[JobHistory], accounts: Accounts) -> list[Wait]:
    """Rule 2 lets an account save up, so a job beyond the weight counts if it is the only ask."""
    return [
        wait
        for history in funded
        if history.job.gpus >= LARGE_GPUS
        for wait in _waits_within_share(history, accounts, or_asks_only=history.job.gpus)
    ]


def _waits_within_share(history: JobHistory, accounts: Accounts, or_asks_only: int = 0) -> Iterator[Wait]:
    levels = [accounts[path] for path in lineage(history.job.account)]
    for wait in history.waits():
        if all(account.is_within_share(wait.began_s, or_asks_only=or_asks_only) for account in levels):
            yield wait


def by_size(funded: Iterable[JobHistory]) -> list[SizeWaits]:
    classes = defaultdict(list)
    for history in funded:
        classes[bisect_left(SIZE_LIMITS, history.job.gpus)].append(history)

    sizes = []
    for index, jobs in sorted(classes.items()):
        waits = [history.first_wait_s for history in jobs]
        never_started = sum(not history.runs for history in jobs)
        sizes.append(
            SizeWaits(
                SIZE_NAMES[index], len(jobs), never_started, percentile(waits, 50), percentile(waits, 90)
            )
        )
    return sizes
