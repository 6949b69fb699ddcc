"""Watching a running portal: the CPU time of each part, and the dispatcher's pace."""

import statistics
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from itertools import pairwise

import psutil

from . import databases
from .lab.sql import execute
from .portal import PARTS, Portal

LOOK_EVERY_S = 0.1


@dataclass(frozen=True)
class Reading:
    # By part, with the PostgreSQL processes that serve it.
    cores: dict[str, float]
    plan_gaps_s: list[float]

    def __str__(self) -> str:
        cores = ", ".join(f"{part} {self.cores[part]:.2f}" for part in PARTS)
        median, longest = statistics.median(self.plan_gaps_s), max(self.plan_gaps_s)
        return f"cores: {cores}; seconds between plans: median {median:.1f}, longest {longest:.1f}"


def watch(portal: Portal, seconds: float) -> Reading:
    # Connections come and go, so each process counts as it was last seen.
    at_first, at_last = dict(_cpu_times(portal)), {}
    began = time.monotonic()
    version, planned_at = databases.version_of_plan(), []
    while (now := time.monotonic()) < began + seconds:
        time.sleep(LOOK_EVERY_S)
        at_last.update(_cpu_times(portal))
        if (latest := databases.version_of_plan()) != version:
            version = latest
            planned_at.append(now)

    used: Counter[str] = Counter()
    for (part, pid), cpu_s in at_last.items():
        used[part] += cpu_s - at_first.get((part, pid), 0)
    gaps = [later - earlier for earlier, later in pairwise([began, *planned_at, now])]
    return Reading({part: used[part] / (now - began) for part in PARTS}, gaps)


def _cpu_times(portal: Portal) -> Iterator[tuple[tuple[str, int], float]]:
    connections = execute(
        "SELECT application_name, pid FROM pg_stat_activity "
        "WHERE datname = current_database() AND application_name = ANY(%s)",
        list(PARTS),
    )
    for part, pid in [*portal.pids, *connections]:
        with suppress(psutil.NoSuchProcess):
            times = psutil.Process(pid).cpu_times()
            # With ended children, which is what forecasts are.
            yield (part, pid), times.user + times.system + times.children_user + times.children_system
