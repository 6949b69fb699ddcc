"""Times pip's installing the light install and the whole one, each in a new environment with no cache.

python -m benchmarks.light_install
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from tests.portal_process import ROOT


def children_cpu_s() -> float:
    return sum(os.times()[2:4])


def main() -> None:
    for name, folder in (("light", ROOT / "client"), ("whole", ROOT)):
        with tempfile.TemporaryDirectory() as scratch:
            subprocess.run([sys.executable, "-m", "venv", scratch], check=True)
            packages_before, bytes_before = contents_of(Path(scratch))
            began, cpu_before = time.perf_counter(), children_cpu_s()
            pip = [f"{scratch}/bin/pip", "install", "-q", "--no-cache-dir", "--disable-pip-version-check"]
            subprocess.run([*pip, folder], check=True)
            seconds, cpu_s = time.perf_counter() - began, children_cpu_s() - cpu_before
            packages, size = contents_of(Path(scratch))
            added = f"{packages - packages_before} packages, {(size - bytes_before) / 2**20:.0f} MiB"
            print(f"{name}: {added}, {seconds:.1f} s on the clock, {cpu_s:.1f} s of CPU", flush=True)


def contents_of(environment: Path) -> tuple[int, int]:
    """Its packages and its bytes."""
    size = sum(path.lstat().st_size for path in environment.rglob("*"))
    return len(list(environment.glob("lib/*/site-packages/*.dist-info"))), size


if __name__ == "__main__":
    main()
