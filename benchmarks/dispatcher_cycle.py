"""Times a full and a skipped dispatcher cycle and counts their queries, as the pool and its history grow.

    python benchmarks/dispatcher_cycle.py

The backend is the tests' stand-in, so this measures the portal alone. The database is a scratch SQLite file,
or a scratch database on the server that DATABASE_URL names.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import django

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.db import connection  # noqa: E402
from django.test.utils import CaptureQueriesContext  # noqa: E402

from budgets.models import Allocation, FundedInterval  # noqa: E402
from gpuportal.core import clock  # noqa: E402
from scheduling.models import Demand, Job, Run  # noqa: E402
from tests.fake_cluster import FakeCluster, node  # noqa: E402
from tests.lab import Lab  # noqa: E402

PROJECTS = 30
CYCLES = 9
# Nodes of 8 GPUs, jobs waiting, and ended runs over the last year.
SIZES = [(16, 200, 0), (128, 2000, 0), (128, 2000, 10_000), (128, 2000, 100_000)]
SIZES_AFTER_QUIET = [(128, 2000, 100_000)]


def add_jobs(lab: Lab, count: int, chance: random.Random, **fields: object) -> list[Job]:
    projects = [allocation.account for allocation in Allocation.objects.select_related("account")]
    return Job.objects.bulk_create(
        Job(
            owner=lab.bob,
            project=chance.choice(projects),
            pool=lab.pool,
            command="train",
            gpus=chance.choice([1, 1, 2, 4, 8]),
            slice_s=3600,
            grace_s=60,
            **fields,
        )
        for _ in range(count)
    )


def add_history(lab: Lab, count: int, chance: random.Random) -> None:
    cluster, allocations = (
        lab.pool.clusters.get(),
        {each.account_id: each for each in Allocation.objects.all()},
    )
    runs = []
    for job in add_jobs(lab, count, chance, state=Job.State.FINISHED):
        end = clock.now() - timedelta(hours=chance.randrange(1, 365 * 24))
        times = {"started_at": end - timedelta(hours=1), "slice_ends_at": end, "ended_at": end}
        runs.append(Run(job=job, number=1, key=job.key, cluster=cluster, placement=[], funded=True, **times))
    FundedInterval.objects.bulk_create(
        FundedInterval(
            allocation=allocations[run.job.project_id],
            run_id=run.pk,
            user=lab.bob,
            lineage=run.job.project.lineage,
            gpus=run.job.gpus,
            starts_at=run.started_at,
            ends_at=run.ended_at,
            slice_ends_at=run.slice_ends_at,
            grace_s=60,
        )
        for run in Run.objects.bulk_create(runs)
    )
    Demand.objects.bulk_create(
        Demand(
            job=run.job,
            pool_id=run.job.pool_id,
            lineage=run.job.project.lineage,
            gpus=run.job.gpus,
            starts_at=run.started_at,
            ends_at=run.ended_at,
        )
        for run in runs
    )


def update_statistics() -> None:
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")


def measure(cycle: Callable[[], None]) -> str:
    """The queries and median milliseconds of a cycle in which nothing changes."""
    counts, times = [], []
    for _ in range(CYCLES):
        with CaptureQueriesContext(connection) as queries:
            began = time.perf_counter()
            cycle()
            times.append(1000 * (time.perf_counter() - began))
        counts.append(len(queries))
    return f"{min(counts):8} {statistics.median(times):6.0f}"


def run_sizes(cluster: FakeCluster, *, after_quiet: bool) -> None:
    lab, chance = Lab(cluster, time_machine=None), random.Random(0)
    lab.configure(gpus=1024)
    for number in range(PROJECTS):
        lab.fund(lab.add_account(f"project-{number}", lab.root, members=[lab.bob]), 1024 / PROJECTS)

    costs = f"{'queries':>8} {'ms':>6}"
    print(f"{'full cycle':>49} {'skipped':>15}")
    print(f"{'GPUs':>6} {'running':>8} {'waiting':>8} {'ended':>8} {costs} {costs}")
    waiting = Job.objects.filter(state=Job.State.WAITING)
    for nodes, queue, history in SIZES_AFTER_QUIET if after_quiet else SIZES:
        cluster.nodes = {f"n{number}": node(f"n{number}") for number in range(1, nodes + 1)}
        add_history(lab, history - Run.objects.exclude(ended_at=None).count(), chance)
        update_statistics()
        while missing := queue - waiting.count():
            add_jobs(lab, missing, chance)
            lab.dispatch()
        if not after_quiet:
            update_statistics()
        full, skipped = measure(lab.full_cycle), measure(lab.dispatch)
        running = Run.objects.live().count()
        print(f"{8 * nodes:6} {running:8} {queue:8} {history:8} {full} {skipped}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "--after-quiet", action="store_true", help="keep the database's statistics from when no job was open"
    )
    arguments = parser.parse_args()
    original_name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0)
    cluster = FakeCluster()
    try:
        with patch("scheduling.backends.local.kind.LocalBackend", lambda **options: cluster):
            run_sizes(cluster, after_quiet=arguments.after_quiet)
    finally:
        connection.creation.destroy_test_db(original_name, verbosity=0)


if __name__ == "__main__":
    main()
