"""Compares what the pyramid costs for a year with what it costs for a week.

    python benchmarks/pyramid_speed.py [--jobs-a-day 100]

The database is a scratch one on the server that DATABASE_URL names, or else a scratch SQLite file. A cost is
the CPU time of this process and, on a PostgreSQL of this machine, of the one that serves it.
"""

import argparse
import os
import random
import statistics
import sys
import time
from collections.abc import Callable
from datetime import timedelta
from functools import partial
from pathlib import Path

import django

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.db import connection  # noqa: E402
from django.test import Client  # noqa: E402
from django.test.utils import setup_test_environment  # noqa: E402
from django.utils import timezone  # noqa: E402

from gpuportal.core.lib.durations import DAY  # noqa: E402
from gpuportal.core.models import User  # noqa: E402
from metrics.models import RunActivity  # noqa: E402
from metrics.pyramid.totals import roll_up  # noqa: E402
from scheduling.models import Run  # noqa: E402
from scheduling.services.past.schedules import load_schedule  # noqa: E402
from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadJob  # noqa: E402

NODES, PROJECTS, DAYS, REPEATS = 128, 60, 366, 7
# All that a browser asks for to show each.
PAGES = {
    "the pyramid": ["/reports/", "/reports/hours/plot/", "/reports/trends/plot/"],
    "which nodes": ["/reports/occupancy/", "/reports/occupancy/plot/"],
    "which accounts": ["/reports/impact/", "/reports/impact/plot/"],
    "which jobs": ["/reports/utilization/", "/reports/utilization/plot/"],
}


def busy_year(jobs_a_day: int) -> tuple[Workload, list[SimulatedRun]]:
    """Each node runs one job after another. Planning a year would take long, and change nothing here."""
    chance, until_s = random.Random(0), DAYS * DAY
    weights = {f"program-{number % 6}/project-{number}": 8 * NODES / PROJECTS for number in range(PROJECTS)}
    projects, runs = list(weights), []
    for node in range(NODES):
        start_s = 0
        while start_s < until_s:
            end_s = min(until_s, start_s + 1 + round(chance.expovariate(jobs_a_day / NODES / DAY)))
            submit_s, slice_s = max(0, start_s - chance.randrange(7200)), chance.choice([0, *[3600] * 7])
            job = WorkloadJob(
                f"j{len(runs)}", submit_s, end_s - start_s, 8, chance.choice(projects), "ada", slice_s
            )
            runs.append(SimulatedRun(job, start_s, end_s, {node: 8}, "done"))
            start_s = end_s + chance.randrange(600)
    return Workload([run.job for run in runs], weights, NODES, 8, until_s), runs


def cpu_ms(action: Callable[[], object]) -> float:
    def so_far() -> float:
        if connection.vendor != "postgresql":
            return time.process_time()
        statistics_file = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat")
        return time.process_time() + int(statistics_file.read_text().split()[0]) / 1e9

    began = so_far()
    action()
    return 1000 * (so_far() - began)


def fetch(client: Client, paths: list[str], days: int) -> None:
    for path in paths:
        answer = client.get(path, {"first_day": timezone.localdate() - timedelta(days=days - 1)})
        assert answer.status_code == 200, answer.text


def measure(jobs_a_day: int) -> None:
    workload, runs = busy_year(jobs_a_day)
    pool, _ = load_schedule(workload=workload, runs=runs)
    RunActivity.objects.bulk_create(
        RunActivity(
            run_id=run_id, day=timezone.localdate(at), busy_gpu_seconds=9000, idle_gpu_seconds=run_id % 999
        )
        for run_id, at in Run.objects.values_list("id", "started_at")
    )
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    print(f"{connection.vendor}: {8 * NODES:,} GPUs, {PROJECTS} projects, {len(runs):,} runs")
    print(f"Summing all {DAYS} days, once: {cpu_ms(lambda: roll_up(pool)) / 1000:.1f} s")

    client = Client()
    client.force_login(User.objects.create_user("reader"))
    print(f"{'':16}{'week, ms':>10}{'year, ms':>10}{'ratio':>8}")
    for name, paths in PAGES.items():
        pairs = [[cpu_ms(partial(fetch, client, paths, days)) for days in (7, 365)] for _ in range(REPEATS)]
        week, year = map(statistics.median, zip(*pairs, strict=True))
        print(f"{name:16}{week:10.0f}{year:10.0f}{year / week:8.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--jobs-a-day", type=int, default=100)
    jobs_a_day = parser.parse_args().jobs_a_day
    setup_test_environment()
    original_name = connection.settings_dict["NAME"]
    connection.creation.create_test_db(verbosity=0)
    try:
        measure(jobs_a_day)
    finally:
        connection.creation.destroy_test_db(original_name, verbosity=0)


if __name__ == "__main__":
    main()
