"""Times a full dispatcher cycle without and with 10,000 jobs that wait for another, and then their release.

    python benchmarks/blocked_jobs.py

The backend and the database are as for dispatcher_cycle.py. Times are this process's CPU time, which
includes SQLite's and not PostgreSQL's.
"""

import random
import statistics
import time
from collections.abc import Callable
from unittest.mock import patch

from dispatcher_cycle import add_jobs  # it also sets Django up

# isort: split
from django.db import connection

from scheduling.jobs.waiting_for import WaitKind
from scheduling.models import Dependency, Job
from tests.fake_cluster import FakeCluster, node
from tests.lab import Lab

BLOCKED = 10_000
CYCLES = 15


def measure(name: str, cycle: Callable[[], None], *, repeats: int = CYCLES) -> None:
    queries, times = [], []

    def count(execute: Callable[..., object], *arguments: object) -> object:
        queries[-1] += 1
        return execute(*arguments)

    with connection.execute_wrapper(count):
        for _ in range(repeats):
            queries.append(0)
            began = time.process_time()
            cycle()
            times.append(1000 * (time.process_time() - began))
    print(f"{name:40} {min(queries):8} {statistics.median(times):8.0f}")


def run(cluster: FakeCluster) -> None:
    lab, chance = Lab(cluster, time_machine=None), random.Random(0)
    lab.configure(gpus=128)
    lab.fund(lab.vision, 128)
    cluster.nodes = {f"n{number}": node(f"n{number}") for number in range(1, 17)}
    lab.dispatch()
    parent = lab.start(lab.bob)
    add_jobs(lab, 200, chance)
    lab.dispatch()

    print(f"{'a full cycle':40} {'queries':>8} {'ms':>8}")
    measure("with none blocked", lab.full_cycle)
    children = add_jobs(lab, BLOCKED, chance, wait_kind=WaitKind.PARENT, after=[str(parent.pk)])
    Dependency.objects.bulk_create(
        Dependency(job=child, parent_job=parent, takes_any_end=False) for child in children
    )
    measure(f"with {BLOCKED:,} blocked", lab.full_cycle)
    cluster.exit(parent)
    measure("in which their parent finishes", lab.full_cycle, repeats=1)
    assert not Job.objects.filter(wait_kind=WaitKind.PARENT).exists()
    measure("with all of them in line", lab.full_cycle, repeats=3)


def main(run: Callable[[FakeCluster], None]) -> None:
    original_name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0)
    cluster = FakeCluster()
    try:
        with patch("scheduling.backends.local.kind.LocalBackend", lambda **options: cluster):
            run(cluster)
    finally:
        connection.creation.destroy_test_db(original_name, verbosity=0)


if __name__ == "__main__":
    main(run)
