"""Small workloads, as folders."""

import json
import random

HEADER = "job,submit_s,duration_s,gpus,account,user,slice_s\n"
SAVES_HEADER = HEADER.replace("\n", ",limit_s,saves\n")
JOBS = HEADER + "train,0,7200,8,lab/vision,ada,600\ntune,1000,300,4,lab/speech,bo,3600\n"
BUDGETS = "account,gpus\nlab/vision,3.5\nlab/speech,4.5\n"


def cluster(**changes):
    return json.dumps({"nodes": 1, "gpus_per_node": 8, "until_s": 10_000} | changes)


def write_workload(folder, *, jobs=JOBS, budgets=BUDGETS, cluster=cluster()):  # noqa: B008
    for name, text in [("jobs.csv", jobs), ("budgets.csv", budgets), ("cluster.json", cluster)]:
        (folder / name).write_text(text, encoding="utf-8")
    return folder


def write_busy_workload(folder, jobs=120, *, never_save=()):
    """Two days in which demand is well above the supply of four nodes. Its people are u0 to u6."""
    projects = "lab/vision", "lab/speech", "infra"
    pick = random.Random(1).choice
    rows = [
        f"j{n},{n * 1200},{pick([90, 2000, 50_000])},{pick([1, 2, 8, 16])},"
        f"{projects[n % len(projects)]},u{n % 7},{pick([0, 900, 3600, 3600])},"
        f"60000,{'never' if f'u{n % 7}' in never_save else ''}\n"
        for n in range(jobs)
    ]
    budgets = "account,gpus\n" + "".join(f"{project},{32 / len(projects):.2f}\n" for project in projects)
    return write_workload(
        folder, jobs=SAVES_HEADER + "".join(rows), budgets=budgets, cluster=cluster(nodes=4, until_s=172_800)
    )
