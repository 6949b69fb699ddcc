"""Loads a simulated schedule into an empty portal as its history, so that the reports can be read."""

from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from datetime import datetime, timedelta

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.utils import timezone

from budgets.accounting import ledger
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span
from budgets.models import Account, Allocation, LedgerEntry, Pool, Rate, Revision
from budgets.services import accounts, adjusting
from gpuportal.core import audit, clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from scheduling.backends import local
from scheduling.backends.local.nodes import virtual_cluster
from scheduling.dispatcher.observing import store_nodes
from scheduling.models import Cluster
from scheduling.services.past.simulated_past import SimulatedPast
from scheduling.services.pools import create_pool
from scheduling.simulator.paths import lineage
from scheduling.simulator.workload import SimulatedRun, Workload

NAME = "simulated"
MOST_GPUS = 20_000


@transaction.atomic
def load_schedule(*, workload: Workload, runs: Sequence[SimulatedRun]) -> tuple[Pool, Period]:
    """Store the schedule, from the last midnight that lets it end before today. Return its pool and days."""
    if Pool.objects.exists() or Account.objects.exists():
        raise Refused("This portal is in use. Load a schedule into an empty one, with its own data folder.")
    if (gpus := workload.nodes * workload.gpus_per_node) > MOST_GPUS:
        raise Refused(f"The cluster has {gpus:,} GPUs, and the limit is {MOST_GPUS:,}.")
    length = timedelta(seconds=workload.until_s)
    began_at = clock.start_of(timezone.localdate(clock.start_of(timezone.localdate()) - length))

    people = _add_people({job.user for job in workload.jobs} | {NAME})
    # The services need an administrator as actor. The flag is never saved.
    actor = User.objects.get(username=NAME)
    actor.is_superuser = True
    pool = create_pool(actor=actor, name=NAME, gpus=gpus)
    sizes = {"virtual_nodes": workload.nodes, "virtual_gpus": workload.gpus_per_node}
    cluster = Cluster.objects.create(pool=pool, name=NAME, backend=local.KIND.name, options=sizes)
    store_nodes(cluster, virtual_cluster(workload.nodes, workload.gpus_per_node))

    allocations = _grant(_add_accounts(actor, workload), workload, runs, pool, began_at)
    SimulatedPast(began_at, list(cluster.nodes.order_by("id")), people, allocations).store(workload, runs)
    Revision.note(pool.pk, began_at)
    audit.record("pool.load_schedule", pool, actor=None, runs=len(runs))
    return pool, Period.covering(began_at, began_at + length)


def _add_people(names: set[str]) -> dict[str, User]:
    """Return a user for each name, creating the missing ones as inactive so that they cannot sign in."""
    usernames = {name: name[:150] for name in sorted(names)}
    new = (
        User(username=username, password=make_password(None), is_active=False)
        for username in usernames.values()
    )
    User.objects.bulk_create(new, ignore_conflicts=True)
    stored = User.objects.in_bulk(field_name="username")
    return {name: stored[username] for name, username in usernames.items()}


def _add_accounts(actor: User, workload: Workload) -> dict[str, Account]:
    projects = {*workload.weights, *(job.account for job in workload.jobs)}
    tree = {"": accounts.create_root(actor=actor, name="Simulated lab")}
    for path in sorted({path for project in projects for path in lineage(project)}):
        parent, _, name = path.rpartition("/")
        tree[path] = accounts.create_account(
            actor=actor, parent=tree[parent], name=name, is_project=path in projects
        )
    del tree[""]
    return tree


def _grant(
    tree: Mapping[str, Account],
    workload: Workload,
    runs: Sequence[SimulatedRun],
    pool: Pool,
    began_at: datetime,
) -> dict[str, Allocation]:
    weights: dict[str, float] = defaultdict(float)
    for project, weight in workload.weights.items():
        for path in lineage(project):
            weights[path] += weight
    used: Counter[str] = Counter()
    for run in runs:
        if run.job.slice_s:
            used.update(dict.fromkeys(lineage(run.job.account), run.job.gpus * (run.end_s - run.start_s)))

    start, end = clock.to_seconds(began_at), clock.to_seconds(began_at) + workload.until_s
    allocations = {}
    for path, account in tree.items():
        allocations[path] = allocation = Allocation.objects.create(
            account=account,
            pool=pool,
            starts_at=began_at,
            ends_at=clock.from_seconds(end),
            created_at=began_at,
        )
        # A workload limits no account's hours, so each is given at least what it used.
        amount = max(round(weights[path] * workload.until_s), used[path])
        if weights[path]:
            rates = [Span(start, end, weights[path])]
            adjusting.add_rates(allocation, rates, Rate.Kind.GRANT, gpu_seconds=amount, made_at=began_at)
        ledger.post(
            [LedgerEntry(allocation=allocation, kind=LedgerEntry.Kind.GRANT, gpu_seconds=amount, at=began_at)]
        )
    return allocations
