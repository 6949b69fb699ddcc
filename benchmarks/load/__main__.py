"""Measures the portal under load. docs/reference/figures.md has the method and the results.

    DATABASE_URL=postgres://... REDIS_URL=redis://... python -m benchmarks.load

PostgreSQL 15 or newer and Redis must be on this machine, since their CPU time is counted, and the database
user a superuser. The databases named gpuportal_lab_* are this benchmark's, and gpuportal_load_* the
release's. Each size's is kept until `build` makes it anew.
"""

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import django

from tests.release.sources import RELEASES, unpack

BESIDE, WARM = "--beside-release", "--warm"


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "what", nargs="?", default="all", choices=["all", "build", "pages", "live", "submissions", "memory"]
    )
    parser.add_argument("--scales", type=int, nargs="+", default=[1, 10], help="1 and 10 by default")
    parser.add_argument("--only", default="", help="for pages: a pattern that their names must have")
    parser.add_argument(WARM, action="store_true", help="for pages of one size: keep what is in the cache")
    parser.add_argument("--seconds", type=int, help="for the last three: how long to keep it up")
    parser.add_argument(BESIDE, action="store_true", help="then run the last release's own copy of this")
    return parser.parse_args()


def run(arguments: argparse.Namespace) -> None:
    from . import databases, live, memory, pages, submissions
    from .lab.size import Size

    sizes = [Size(scale) for scale in arguments.scales]
    for size in sizes:
        databases.built(size, afresh=arguments.what == "build")
    if arguments.what in ("pages", "all"):
        pages.measure(sizes, only=arguments.only, warm=arguments.warm)
    length = {"seconds": arguments.seconds} if arguments.seconds else {}
    for name, measurement in {"live": live, "submissions": submissions, "memory": memory}.items():
        for size in sizes if arguments.what in (name, "all") else []:
            measurement.measure(size, **length)


def run_release() -> None:
    print(f"\nRelease {RELEASES[-1]}", flush=True)
    command = [
        sys.executable,
        "-m",
        "benchmarks.load",
        *(each for each in sys.argv[1:] if each not in (BESIDE, WARM)),
    ]
    with tempfile.TemporaryDirectory() as folder:
        subprocess.run(command, cwd=unpack(RELEASES[-1], Path(folder)), check=True)


def main() -> None:
    arguments = parse_arguments()
    if not (os.environ.get("DATABASE_URL", "").startswith("postgres") and os.environ.get("REDIS_URL")):
        sys.exit("Set DATABASE_URL and REDIS_URL to servers on this machine.")
    # A new data folder has a new secret key, and with that its own keys in Redis.
    with tempfile.TemporaryDirectory(prefix="gpuportal-load-") as data_dir:
        os.environ.update(DJANGO_SETTINGS_MODULE="benchmarks.load.settings", GPUPORTAL_DATA_DIR=data_dir)
        django.setup()
        run(arguments)
    if arguments.beside_release:
        run_release()


if __name__ == "__main__":
    main()
