"""Writes a changed copy of a workload, to see how the planner does on what it was not tuned for.

    python benchmarks/vary_workload.py SOURCE_DIR NEW_DIR [--supply 0.5] [--gpus-per-node 4] [--nest]
        [--never-save 0.5] [--redraw ACCOUNT] [--book-hours 24] [--seed 1]

Jobs that no longer fit in the cluster are left out.
"""

import argparse
import csv
import itertools
import json
import math
import random
from pathlib import Path

HOUR, DAY = 3600, 86400
ROUND_LIMITS = (HOUR, 4 * HOUR, 8 * HOUR, DAY, 2 * DAY, 3 * DAY, 7 * DAY, 14 * DAY, 30 * DAY, 366 * DAY)


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def stop_saving(jobs: list[dict[str, str]], share: float, chance: random.Random) -> None:
    """This share of the people never save. Each funded job's limit is the next round one above its length."""
    people = sorted({job["user"] for job in jobs})
    unprepared = set(chance.sample(people, round(share * len(people))))
    for job in jobs:
        is_funded = job["slice_s"] != "0"
        limit_s = next(limit for limit in ROUND_LIMITS if limit > int(job["duration_s"]))
        job["limit_s"] = str(limit_s) if is_funded else ""
        job["saves"] = "never" if is_funded and job["user"] in unprepared else "notice"


def redraw(jobs: list[dict[str, str]], chance: random.Random) -> None:
    """The jobs swap sizes and lengths, and each arrives up to 12 hours earlier or later."""
    for column in ("gpus", "duration_s"):
        for job, value in zip(jobs, chance.sample([job[column] for job in jobs], len(jobs)), strict=True):
            job[column] = value
    for job in jobs:
        job["submit_s"] = str(max(0, int(job["submit_s"]) + chance.randint(-12 * HOUR, 12 * HOUR)))


def weekly_bookings(
    budgets: list[dict[str, str]], gpus: int, hours: int, until_s: int
) -> list[dict[str, str]]:
    """One from the second day of each week. The projects take turns, the largest first."""
    largest_first = sorted(budgets, key=lambda budget: -float(budget["gpus"]))
    return [
        {
            "account": budget["account"],
            "gpus": str(gpus),
            "start_s": str(start),
            "end_s": str(start + hours * HOUR),
        }
        for budget, start in zip(itertools.cycle(largest_first), range(DAY, until_s, 7 * DAY))
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--supply", type=float, default=1, help="scales the cluster and every weight")
    parser.add_argument("--gpus-per-node", type=int, default=8)
    parser.add_argument("--nest", action="store_true", help="puts the accounts under two more levels")
    parser.add_argument("--never-save", type=float, metavar="SHARE", help="of the people, from 0 to 1")
    parser.add_argument("--redraw", metavar="ACCOUNT", help="draws this account's jobs anew")
    parser.add_argument("--book-hours", type=int, help="books a quarter of the pool for so long each week")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()

    chance = random.Random(options.seed)
    cluster = json.loads((options.source / "cluster.json").read_text())
    gpus = cluster["nodes"] * cluster["gpus_per_node"] * options.supply
    cluster |= {"nodes": math.ceil(gpus / options.gpus_per_node), "gpus_per_node": options.gpus_per_node}

    budgets, paths = read(options.source / "budgets.csv"), {}
    for budget in budgets:
        above = f"program{chance.randrange(3)}/group{chance.randrange(2)}/" if options.nest else ""
        paths[budget["account"]] = above + budget["account"]
        budget |= {"account": above + budget["account"], "gpus": str(float(budget["gpus"]) * options.supply)}

    jobs = [job for job in read(options.source / "jobs.csv") if int(job["gpus"]) <= gpus]
    if options.redraw:
        redraw([job for job in jobs if job["account"] == options.redraw], chance)
    if options.never_save is not None:
        stop_saving(jobs, options.never_save, chance)
    for job in jobs:
        job["account"] = paths[job["account"]]

    options.new.mkdir(parents=True)
    (options.new / "cluster.json").write_text(json.dumps(cluster))
    write(options.new / "budgets.csv", budgets)
    write(options.new / "jobs.csv", jobs)
    if options.book_hours:
        bookings = weekly_bookings(budgets, int(gpus // 4), options.book_hours, cluster["until_s"])
        write(options.new / "bookings.csv", bookings)


if __name__ == "__main__":
    main()
