"""Time and peak memory of `import_sacct`, for made-up histories of growing length.

python benchmarks/import_memory.py 20000 200000
"""

import os
import subprocess
import sys
import tempfile
from pathlib import Path

MANAGE = [sys.executable, str(Path(__file__).parents[1] / "manage.py")]
ADD_CLUSTER = (
    "from budgets.models import Pool; from scheduling.models import Cluster; "
    "Cluster.objects.create(name='lab', backend='slurm', pool=Pool.objects.create(name='lab', gpus=512))"
)


def write_history(path: Path, jobs: int) -> None:
    with path.open("w") as file:
        print("JobID|User|Account|Partition|Submit|Start|End|Timelimit|NodeList|AllocTRES", file=file)
        for job in range(1, jobs + 1):
            start, who = 1_750_000_000 + 10 * job, f"user{job % 200}|team{job % 20}|gpu"
            times = f"{start - 60}|{start}|{start + 600}|04:00:00"
            print(f"{job}|{who}|{times}|n{job % 64}|billing=8,cpu=8,gres/gpu=2,mem=64G,node=1", file=file)


def measure(folder: Path, *arguments: str) -> str:
    environment = os.environ | {"GPUPORTAL_DATA_DIR": str(folder / "data")}
    process = subprocess.Popen([*MANAGE, *arguments], env=environment, stdout=subprocess.DEVNULL)
    _, status, usage = os.wait4(process.pid, 0)
    if status:
        sys.exit(f"{arguments[0]} failed.")
    return f"{usage.ru_maxrss / 1024:5.0f} MiB {usage.ru_utime + usage.ru_stime:5.0f} s of CPU"


def main() -> None:
    for jobs in map(int, sys.argv[1:] or ["20000", "200000"]):
        with tempfile.TemporaryDirectory() as name:
            folder = Path(name)
            write_history(history := folder / "jobs.txt", jobs)
            measure(folder, "migrate")
            measure(folder, "shell", "--command", ADD_CLUSTER)
            workload = ["--workload", str(folder / "workload")]
            for what, options in (("as past use", []), ("again", []), ("as a workload", workload)):
                print(f"{jobs:>9,} jobs {what:14}", measure(folder, "import_sacct", str(history), *options))


if __name__ == "__main__":
    main()
