"""A backend of any size whose runs are only names. It remembers nothing of a run that has ended."""

import os
from functools import cache
from zlib import crc32

from gpuportal.core import clock
from gpuportal.core.lib.durations import HOUR
from scheduling.backends.protocol import LogChunk, Observation, RunReport, RunState
from tests.fake_cluster import FakeCluster, node

from .lab.size import GPUS_PER_NODE, NOW

# As long as the lab's past runs were, unless a measurement wants more of them to end.
MEAN_RUN_S = int(os.environ.get("LOAD_MEAN_RUN_S", 12 * HOUR))
LOG = "step 1000, loss 2.31\n" * 1000

# The portal makes a new backend for each call.
_started: set[str] = set()
_noticed: set[str] = set()


@cache
def _nodes(count: int):
    return [node(f"n{number}", GPUS_PER_NODE) for number in range(1, count + 1)]


class StandInBackend(FakeCluster):
    def __init__(self, *, virtual_nodes: int, **options: object) -> None:
        self._nodes, self.is_down = _nodes(virtual_nodes), False
        self.folders, self.removed_logs = {}, []

    def observe(self, runs, *, since=None):
        now = clock.now()
        known = (run for run in runs if run.decided_at <= NOW or run.key in _started)
        return Observation(self._nodes, {run.key: _report(run, now) for run in known})

    def start(self, launch):
        _started.add(launch.run.key)

    def stop(self, notice):
        _noticed.add(notice.run.key)

    def clean_up(self, run):
        _started.discard(run.key)
        _noticed.discard(run.key)

    def read_log(self, run, *, rank=0, start=None, limit=65536):
        return LogChunk(LOG[start or 0 :], start or 0, len(LOG))


def _report(run, now) -> RunReport:
    if run.key in _noticed:
        return RunReport(RunState.EXITED, now, 0, noticed=True, saved=True)
    length_s = crc32(run.key.encode()) % (2 * MEAN_RUN_S)
    if (now - max(run.decided_at, NOW)).total_seconds() > length_s:
        return RunReport(RunState.EXITED, now, 0)
    return RunReport(RunState.RUNNING)
