"""Each program's memory over a long run, in which runs last minutes and the queue is kept full."""

import time
from itertools import count

import psutil

from scheduling.models import Job, Run

from .lab.size import NOW, Size
from .live import OpenPages
from .portal import PARTS, Portal, running
from .submissions import Submitters

MEAN_RUN_S = 120
OPEN_PAGES = 15
READINGS = 10


def measure(size: Size, *, seconds: int = 1200) -> None:
    with running(size, LOAD_MEAN_RUN_S=str(MEAN_RUN_S)) as portal, OpenPages(portal, OPEN_PAGES):
        submitters, numbers, began = Submitters(portal), count(), time.monotonic()
        waiting = Job.objects.filter(state=Job.State.WAITING)
        print(f"{size}: resident MB\n{'seconds':>8}{'runs':>8}" + "".join(f"{part:>12}" for part in PARTS))
        for reading in range(1, READINGS + 1):
            while time.monotonic() < began + seconds * reading / READINGS:
                for _ in range(min(size.waiting_jobs - waiting.count(), 100)):
                    assert submitters.submit(next(numbers)) == 201
                time.sleep(1)
            runs = Run.objects.filter(started_at__gt=NOW).count()
            memory = "".join(f"{_resident_mb(portal, part):12.0f}" for part in PARTS)
            print(f"{time.monotonic() - began:8.0f}{runs:8}{memory}", flush=True)


def _resident_mb(portal: Portal, part: str) -> float:
    """Of its largest process."""
    return max(psutil.Process(pid).memory_info().rss for each, pid in portal.pids if each == part) / 1e6
