"""The CPU that a portal takes while nothing happens, beside the last release at the same time.

    python -m benchmarks.idle_cpu

Both are embedded portals with 16 virtual GPUs. In each, two jobs sleep on the GPUs and two wait.
"""

import argparse
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, chdir
from pathlib import Path

import psutil

from tests.portal_process import PARTS, ROOT, PortalProcess
from tests.release.sources import RELEASES, unpack

SETTLE_S = 15
# Each checkout runs this with its own tests/lab.py.
FILL = """
from tests.lab import Lab

lab = Lab(backend="local", options={"virtual_nodes": 2, "virtual_gpus": 8})
lab.fund_halves()
for person in (lab.alice, lab.bob) * 2:
    lab.submit(person, gpus=8, slice="1h", command="sleep 3600")
"""
COUNT_RUNNING = "from scheduling.models import Job; print(Job.objects.filter(state='running').count())"


def cpu_seconds(portal: PortalProcess) -> Counter[str]:
    """By part. Web workers and ended forecasts count, and jobs do not."""
    seconds = Counter(up=_cpu_s(psutil.Process(portal.process.pid)))
    for name in PARTS:
        part = portal.part(name)
        seconds[name] = sum(map(_cpu_s, [part, *(part.children() if name == "web" else [])]))
    return seconds


def _cpu_s(process: psutil.Process) -> float:
    times = process.cpu_times()
    return times.user + times.system + times.children_user + times.children_system


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seconds", type=int, default=120)
    seconds = parser.parse_args().seconds
    with ExitStack() as stack:
        released = unpack(RELEASES[-1], Path(stack.enter_context(tempfile.TemporaryDirectory())))
        sources = {RELEASES[-1]: released, "now": ROOT}
        portals = {name: stack.enter_context(PortalProcess(source=path)) for name, path in sources.items()}
        for portal in portals.values():
            with chdir(portal.source):
                portal.manage("shell", "--command", FILL)
        time.sleep(SETTLE_S)
        for portal in portals.values():
            assert portal.manage("shell", "--command", COUNT_RUNNING).split()[-1] == "2"
        before = {name: cpu_seconds(portal) for name, portal in portals.items()}
        time.sleep(seconds)
        used = {name: cpu_seconds(portal) - before[name] for name, portal in portals.items()}

    columns = ["up", *PARTS]
    print(f"{'% of a core':12}{''.join(f'{column:>10}' for column in [*columns, 'all', 'ratio'])}")
    for name, parts in used.items():
        percents = [100 * cpu_s / seconds for cpu_s in [*(parts[each] for each in columns), parts.total()]]
        ratio = parts.total() / used[RELEASES[-1]].total()
        print(f"{name:12}{''.join(f'{figure:10.2f}' for figure in [*percents, ratio])}")


if __name__ == "__main__":
    main()
