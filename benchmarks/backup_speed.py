"""Time of `gpuportal backup` and `restore`, beside Django's dumpdata and loaddata, with many runs.

    python benchmarks/backup_speed.py [--runs 100000] [--with-dumpdata]

It uses SQLite in a temporary folder, or the empty database in DATABASE_URL.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
FILL = """
from datetime import timedelta
from budgets.models import Account, Pool
from gpuportal.core import clock
from gpuportal.core.models import User
from scheduling.models import Cluster, Job, Run

owner, pool = User.objects.create(username="someone"), Pool.objects.create(name="h100", gpus=8)
project = Account.objects.create(name="lab")
cluster = Cluster.objects.create(pool=pool, name="h100", backend="local")
terms = dict(owner=owner, project=project, pool=pool, gpus=1, grace_s=60, state="finished", run_count=1)
shell = {{f"VARIABLE_{{number}}": "a value of usual length" for number in range(50)}}
start, end = clock.now() - timedelta(hours=1), clock.now()
for _ in range({runs} // 1000):
    jobs = Job.objects.bulk_create(
        Job(command="python train.py", environment=shell, ended_at=end, **terms) for _ in range(1000)
    )
    Run.objects.bulk_create(
        Run(job=job, number=1, key=f"{{job.key}}-1", cluster=cluster, placement=[[1, 1]], funded=False,
            started_at=start, slice_ends_at=end, ended_at=end, outcome="finished")
        for job in jobs
    )
"""


def timed(folder: Path, *arguments: object) -> float:
    began = time.monotonic()
    subprocess.run(
        [sys.executable, ROOT / "manage.py", *map(str, arguments)],
        env=os.environ | {"GPUPORTAL_DATA_DIR": str(folder / "data")},
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return time.monotonic() - began


def main() -> None:
    parser = argparse.ArgumentParser(description="Measures backups.")
    parser.add_argument("--runs", type=int, default=100_000)
    parser.add_argument("--with-dumpdata", action="store_true", help="this takes many minutes")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        backup, dump = folder / "backup", folder / "dump.jsonl.gz"
        timed(folder, "migrate")
        timed(folder, "shell", "-c", FILL.format(runs=options.runs))
        print(f"backup    {timed(folder, 'backup', backup):7.1f} s, {backup.stat().st_size / 1e6:,.0f} MB")
        print(f"restore   {timed(folder, 'restore', backup):7.1f} s")
        if options.with_dumpdata:
            apps = ["core", "budgets", "scheduling", "metrics"]
            print(f"dumpdata  {timed(folder, 'dumpdata', *apps, '--format=jsonl', '--output', dump):7.1f} s")
            timed(folder, "flush", "--no-input")
            print(f"loaddata  {timed(folder, 'loaddata', dump):7.1f} s")


if __name__ == "__main__":
    main()
