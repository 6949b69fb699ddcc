"""Times a full dispatcher cycle of a busy pool without CPU jobs, with one, and with 10,000 that wait.

    python benchmarks/cpu_jobs.py

The backend, the database and the times are as for blocked_jobs.py.
"""

import random

from blocked_jobs import main, measure  # it also sets Django up
from dispatcher_cycle import add_jobs

# isort: split
from scheduling.models import Job
from tests.fake_cluster import FakeCluster, node
from tests.lab import Lab

NODES, WAITING, FLOOD = 128, 2000, 10_000


def run(cluster: FakeCluster) -> None:
    lab, chance = Lab(cluster, time_machine=None), random.Random(0)
    lab.configure(gpus=8 * NODES)
    lab.fund(lab.vision, 8 * NODES)
    cluster.nodes = {f"n{number}": node(f"n{number}") for number in range(1, NODES + 1)}
    add_jobs(lab, WAITING, chance)
    for _ in range(3):
        lab.dispatch()

    print(f"{'a full cycle':40} {'queries':>8} {'ms':>8}")
    measure("with no CPU job", lab.full_cycle, repeats=7)
    lab.start(lab.bob, 0)
    measure("with one that runs", lab.full_cycle, repeats=7)
    ids = [job.pk for job in add_jobs(lab, FLOOD, chance)]
    terms = {"gpus": 0, "cpus": 64, "funded": False, "slice_s": None, "time_limit_s": 3600}
    Job.objects.filter(pk__gte=ids[0]).update(**terms)
    measure(f"with {FLOOD:,} more that wait", lab.full_cycle, repeats=7)


if __name__ == "__main__":
    main(run)
