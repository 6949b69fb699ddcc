"""Forecasting in a process that ends with the forecast, so that a worker's memory does not grow by it."""

import gc
import os
import pickle
import resource
import signal
import subprocess
import sys
from collections.abc import Sequence

from scheduling.planner.snapshot import JobId, Snapshot

from .changes import Change
from .forecast import Outlook, forecast

MOST_MEMORY_BYTES = 2**30
LONGEST_S = 600


def forecast_in_own_process(
    snapshot: Snapshot, changes: Sequence[Change], *, only: JobId | None = None
) -> Outlook:
    """Raises CalledProcessError if it fails, as for want of memory. The cause is in this process's log."""
    done = subprocess.run(
        [sys.executable, "-P", "-m", __name__, str(MOST_MEMORY_BYTES)],
        input=pickle.dumps((snapshot, changes, only)),
        stdout=subprocess.PIPE,
        env=os.environ | {"PYTHONPATH": os.pathsep.join(sys.path)},
        check=True,
        timeout=LONGEST_S,
    )
    outlook: Outlook = pickle.loads(done.stdout)
    return outlook


def _answer(most_bytes: int) -> None:
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)  # if the worker has gone, end without a traceback
    allowed, _ = resource.getrlimit(resource.RLIMIT_DATA)
    if allowed == resource.RLIM_INFINITY or allowed > most_bytes:
        resource.setrlimit(resource.RLIMIT_DATA, (most_bytes, most_bytes))
    snapshot, changes, only = pickle.load(sys.stdin.buffer)
    gc.freeze()  # the snapshot lives to the end, so the collector need not search it
    pickle.dump(forecast(snapshot, changes, only=only), sys.stdout.buffer)


if __name__ == "__main__":
    _answer(int(sys.argv[1]))
