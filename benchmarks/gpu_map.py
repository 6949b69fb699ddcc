"""Times the map of who holds which GPU, and counts its queries and bytes, at 1,024 GPUs and ten times that.

    python benchmarks/gpu_map.py

The database is a scratch SQLite file, or a scratch database on the server that DATABASE_URL names.
"""

import gzip
import os
import random
import statistics
import sys
import time
from datetime import timedelta
from pathlib import Path
from unittest.mock import patch

import django

sys.path.insert(0, str(Path(__file__).resolve().parent.parent))
os.environ["DJANGO_SETTINGS_MODULE"] = "tests.settings"
django.setup()

from django.db import connection, transaction  # noqa: E402
from django.test import Client  # noqa: E402
from django.test.utils import CaptureQueriesContext  # noqa: E402

from budgets.models import Account  # noqa: E402
from gpuportal.core import clock  # noqa: E402
from gpuportal.core.models import User  # noqa: E402
from metrics.collector.batch import GpuSample  # noqa: E402
from metrics.models.samples import NodeSample, pack  # noqa: E402
from scheduling.models import Gpu, Holding, Job, Node, Run  # noqa: E402
from tests.fake_cluster import FakeCluster, node  # noqa: E402
from tests.lab import Lab  # noqa: E402

NODES = [128, 1280]
PROGRAMS = ["audio", "biology", "climate", "robotics", "safety"]
PEOPLE = 200
JOB_SIZES = [1, 1, 1, 2, 2, 4, 4, 8, 8, 8, 16, 64]
# Earlier sets of runs, each of which filled the pool for a day.
PAST_DAYS = 10
REPEATS = 5


def fill(lab: Lab, chance: random.Random, *, days_ago: int) -> None:
    """Runs on nineteen GPUs in twenty. Those of today are live."""
    people, projects = list(User.objects.all()), list(Account.objects.filter(is_project=True))
    gpus, seats = list(Gpu.objects.order_by("node", "index")), []
    while gpus:
        size = chance.choice([size for size in JOB_SIZES if len(gpus) % min(size, 8) == 0])
        taken, gpus = gpus[:size], gpus[size:]
        if size > 8 or chance.random() > 0.1:
            seats.append(taken)

    jobs = Job.objects.bulk_create(
        Job(
            name=f"train-{chance.randrange(10_000)}",
            owner=chance.choice(people),
            project=chance.choice(projects),
            pool=lab.pool,
            gpus=len(taken),
            slice_s=3600,
            grace_s=60,
            state=Job.State.FINISHED if days_ago else Job.State.RUNNING,
        )
        for taken in seats
    )
    cluster, until = lab.pool.clusters.get(), clock.now() - timedelta(days=days_ago)
    runs = Run.objects.bulk_create(
        Run(
            job=job,
            number=1,
            key=job.key,
            cluster=cluster,
            placement=[[gpu.node_id, min(8, len(taken))] for gpu in taken[::8]],
            funded=chance.random() > 0.15,
            started_at=until - timedelta(days=1),
            slice_ends_at=until + timedelta(minutes=chance.randrange(-120, 400)),
            ended_at=until if days_ago else None,
        )
        for job, taken in zip(jobs, seats, strict=True)
    )
    Holding.objects.bulk_create(
        Holding(run=run, gpu=gpu, released=bool(days_ago))
        for run, taken in zip(runs, seats, strict=True)
        for gpu in taken
    )


def add_samples(chance: random.Random) -> None:
    """An hour of them, one in four of those that a collector sends."""
    held = set(Holding.objects.filter(released=False).values_list("gpu__node", "gpu__index"))
    for node_id in Node.objects.values_list("id", flat=True):
        usual = chance.choice([0, 30, 60, 90, 90, 90, 90])
        gpus = [
            [
                GpuSample(index, usual + chance.randrange(usual // 9 + 1) if (node_id, index) in held else 0)
                for index in range(8)
            ]
            for _ in range(30)
        ]
        NodeSample.objects.bulk_create(
            NodeSample(node_id=node_id, at=clock.now() - timedelta(minutes=2 * step), packed=pack(sample))
            for step, sample in enumerate(gpus)
        )


@transaction.atomic
def build(cluster: FakeCluster, nodes: int) -> Lab:
    chance = random.Random(0)
    cluster.nodes = {f"n{number}": node(f"n{number}") for number in range(1, nodes + 1)}
    lab = Lab(cluster)
    User.objects.bulk_create(User(username=f"person{number}") for number in range(PEOPLE))
    for name in PROGRAMS:
        program = lab.add_account(name, lab.root, manager=lab.manager)
        for number in range(6):
            lab.add_account(f"project-{number}", program)
    for days_ago in range(PAST_DAYS, -1, -1):
        fill(lab, chance, days_ago=days_ago)
    add_samples(chance)
    return lab


def measure(client: Client, path: str) -> str:
    cpu, wall = [], []
    for _ in range(REPEATS):
        with CaptureQueriesContext(connection) as queries:
            began = time.process_time(), time.perf_counter()
            page = client.get(path, headers={"Accept-Encoding": "gzip"})
            cpu.append(1000 * (time.process_time() - began[0]))
            wall.append(1000 * (time.perf_counter() - began[1]))
    assert page.status_code == 200
    sent = len(page.content)
    size = len(gzip.decompress(page.content)) if page.get("Content-Encoding") else sent
    times = f"{statistics.median(cpu):7.0f} {statistics.median(wall):8.0f}"
    return f"{len(queries):8} {times} {size / 1000:6.0f} {sent / 1000:8.0f}"


def run_size(cluster: FakeCluster, nodes: int) -> None:
    client = Client(HTTP_HOST="localhost")
    client.force_login(build(cluster, nodes).on_call)
    with connection.cursor() as cursor:
        cursor.execute("ANALYZE")
    past = (clock.now() - timedelta(days=5, hours=1)).strftime("%Y-%m-%dT%H:%MZ")
    views = {
        "by account": "/gpus/",
        "by use": "/gpus/?colour=use",
        "by time left": "/gpus/?colour=time",
        "as of 5 days ago": f"/gpus/?at={past}",
        "search for a project": "/gpus/?q=audio/project-1",
        "one GPU's card": f"/gpus/{Gpu.objects.earliest('id').pk}/card/",
    }
    print(f"{8 * nodes} GPUs, {Run.objects.live().count()} live runs of {Run.objects.count()}")
    print(f"{'':22} {'queries':>8} {'CPU ms':>7} {'wall ms':>8} {'kB':>6} {'kB sent':>8}")
    for name, path in views.items():
        print(f"{name:22} {measure(client, path)}")


def main() -> None:
    original_name, cluster = connection.settings_dict["NAME"], FakeCluster()
    for nodes in NODES:
        connection.creation.create_test_db(verbosity=0)
        try:
            with patch("scheduling.connections.LocalBackend", lambda **options: cluster):
                run_size(cluster, nodes)
        finally:
            connection.creation.destroy_test_db(original_name, verbosity=0)


if __name__ == "__main__":
    main()
