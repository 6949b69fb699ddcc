"""Writes a changed copy of a workload, to see how the planner does on what it was not tuned for.

    python benchmarks/vary_workload.py SOURCE_DIR NEW_DIR [--supply 0.5] [--gpus-per-node 4] [--nest]

Jobs that no longer fit in the cluster are left out.
"""

import argparse
import csv
import json
import math
import random
from pathlib import Path


def read(path: Path) -> list[dict[str, str]]:
    with path.open(newline="") as file:
        return list(csv.DictReader(file))


def write(path: Path, rows: list[dict[str, str]]) -> None:
    with path.open("w", newline="") as file:
        writer = csv.DictWriter(file, list(rows[0]))
        writer.writeheader()
        writer.writerows(rows)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path)
    parser.add_argument("new", type=Path)
    parser.add_argument("--supply", type=float, default=1, help="scales the cluster and every weight")
    parser.add_argument("--gpus-per-node", type=int, default=8)
    parser.add_argument("--nest", action="store_true", help="puts the accounts under two more levels")
    options = parser.parse_args()

    chance = random.Random(0)
    cluster = json.loads((options.source / "cluster.json").read_text())
    gpus = cluster["nodes"] * cluster["gpus_per_node"] * options.supply
    cluster |= {"nodes": math.ceil(gpus / options.gpus_per_node), "gpus_per_node": options.gpus_per_node}

    budgets, paths = read(options.source / "budgets.csv"), {}
    for budget in budgets:
        above = f"program{chance.randrange(3)}/group{chance.randrange(2)}/" if options.nest else ""
        paths[budget["account"]] = above + budget["account"]
        budget |= {"account": above + budget["account"], "gpus": str(float(budget["gpus"]) * options.supply)}

    jobs = [job for job in read(options.source / "jobs.csv") if int(job["gpus"]) <= gpus]
    for job in jobs:
        job["account"] = paths[job["account"]]

    options.new.mkdir(parents=True)
    (options.new / "cluster.json").write_text(json.dumps(cluster))
    write(options.new / "budgets.csv", budgets)
    write(options.new / "jobs.csv", jobs)


if __name__ == "__main__":
    main()
