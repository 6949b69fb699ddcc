"""What a stream of short jobs costs the dispatcher, and how full it keeps the pool. Then the last release's.

    python -m benchmarks.short_jobs

An embedded portal with 64 virtual GPUs is given one sweep, whose jobs each sleep for 10 s on one GPU.
"""

import argparse
import json
import tempfile
import time
from contextlib import chdir
from pathlib import Path

from tests.portal_process import ROOT, PortalProcess
from tests.release.sources import RELEASES, unpack

GPUS, JOB_S = 64, 10
# Each checkout runs this with its own tests/lab.py. A job notes when it began, once it has slept.
FILL = """
from scheduling.services.sweeps import submit_sweep
from tests.lab import Lab

lab = Lab(backend="local", options={{"virtual_nodes": 8, "virtual_gpus": 8}})
lab.configure(gpus={gpus})
lab.fund(lab.vision, {gpus})
submit_sweep(
    actor=lab.bob, project=lab.vision, pool=lab.pool, gpus=1, slice_s=3600, variations=[{{}}] * {jobs},
    command='began=$(date +%s.%N); sleep {job_s}; echo $began >>{notes}',
)
"""


def measure(name: str, source: Path, jobs: int) -> None:
    with PortalProcess(source=source) as portal, tempfile.NamedTemporaryFile("r") as notes, chdir(source):
        dispatcher = portal.part("dispatch")
        before_s = sum(dispatcher.cpu_times()[:2])
        portal.manage("shell", "--command", FILL.format(gpus=GPUS, jobs=jobs, job_s=JOB_S, notes=notes.name))
        starts: list[float] = []
        while len(starts) < jobs:
            time.sleep(1)
            starts += map(json.loads, notes.readlines())
        cpu_s = sum(dispatcher.cpu_times()[:2]) - before_s

    # From the first start to the last, since after that there is nothing left to fill the pool with.
    first, last = min(starts), max(starts)
    occupancy = sum(min(start + JOB_S, last) - start for start in starts) / (GPUS * (last - first))
    print(f"{name:10}{1000 * cpu_s / jobs:6.0f} ms of CPU a job, occupancy {occupancy:.1%}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--jobs", type=int, default=2000)
    parser.add_argument("--alone", action="store_true", help="without the release")
    arguments = parser.parse_args()
    measure("now", ROOT, arguments.jobs)
    if not arguments.alone:
        with tempfile.TemporaryDirectory() as folder:
            measure(RELEASES[-1], unpack(RELEASES[-1], Path(folder)), arguments.jobs)


if __name__ == "__main__":
    main()
