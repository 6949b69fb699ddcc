"""Times a dispatcher cycle with 10,000 waiting jobs that name one pool, and then two.

    python benchmarks/several_pools.py

The backend, the database and the times are as for blocked_jobs.py.
"""

from blocked_jobs import main, measure  # it also sets Django up

# isort: split
from budgets.services.allocations import grant
from scheduling.dispatcher import dispatch
from scheduling.models import Job
from scheduling.services.clusters import add_cluster
from scheduling.services.sweeps import cancel_sweep, submit_sweep
from tests.fake_cluster import FakeCluster, node
from tests.lab import Lab, days

JOBS = 10_000


def run(cluster: FakeCluster) -> None:
    cluster.nodes = {f"n{number}": node(f"n{number}") for number in range(1, 17)}
    lab, virtual = Lab(cluster, time_machine=None), {"virtual_nodes": 16, "virtual_gpus": 8}
    other = add_cluster(
        actor=lab.director, pool="a100", name="a100", backend="local", options=virtual, governed=True
    ).pool
    for pool in (lab.pool, other):
        grant(actor=lab.director, account=lab.vision, pool=pool, period=days(30), gpu_hours=90_000)

    def settle() -> None:
        for pool in (lab.pool, other) * 3:
            dispatch(pool.pk)

    def end_one() -> None:
        cluster.exit(Job.objects.filter(pool=lab.pool, state=Job.State.RUNNING).earliest("id"))
        dispatch(lab.pool.pk)

    print(f"{'a full cycle':40} {'queries':>8} {'ms':>8}")
    for name, pools in (("one pool", [lab.pool]), ("two pools", [lab.pool, other])):
        terms = {"project": lab.vision, "pool": pools, "command": "x", "gpus": 8, "slice_s": 3600}
        sweep = submit_sweep(actor=lab.bob, variations=[{}] * JOBS, **terms)
        settle()
        measure(f"{name}: nothing to do", lab.full_cycle, repeats=5)
        measure(f"{name}: one ends, the next starts", end_one, repeats=5)
        cancel_sweep(actor=lab.bob, sweep=sweep)
        for job in sweep.jobs.filter(state=Job.State.RUNNING):
            cluster.exit(job)
        settle()


if __name__ == "__main__":
    main(run)
