"""Building the lab in an empty database."""

import random
import time
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.core.management import call_command
from django.db import transaction

from budgets.models import Membership, Pool, Request
from metrics import tasks as metrics_tasks
from metrics.pyramid.totals import roll_up
from metrics.what_if.replays import start_what_if
from scheduling.dispatcher import dispatch
from scheduling.forecasts import estimates
from scheduling.models import Dispatcher, Job, Node, Sweep
from scheduling.monitoring import health
from scheduling.services.repairs import maintenance, nodes

from .organisation import add_organisation, person_with_every_role
from .records import add_records
from .runs import add_runs
from .size import NOW, Size
from .sql import execute

JOB_SIZES = [1, 1, 1, 1, 2, 2, 4, 4, 8, 8, 16, 32]


def build(size: Size) -> None:
    with _step("Tables"):
        call_command("migrate", verbosity=0)
    with _step("People, budgets and nodes"), transaction.atomic():
        pool = add_organisation(size)
        dispatch(pool.pk)
    # The rows are made from each other, so their foreign keys need no checking.
    execute("SET session_replication_role = replica; SET work_mem = '1GB'; SET maintenance_work_mem = '1GB'")
    with _step("Runs"):
        add_runs(size, pool)
    with _step("Other records"):
        add_records(pool.clusters.get())
    execute("RESET session_replication_role; RESET work_mem")
    with _step("The queue"):
        _add_queue(size, pool)
        _add_repairs(size, pool)
        execute("VACUUM ANALYZE")
    with _step("Day sums"):
        roll_up(pool)
    with _step("A cycle and a forecast"):
        Dispatcher.objects.update(boot_id="")  # or it would take the stopped clock for one that was set back
        dispatch(pool.pk)
        health.beat()
        estimates.forecast_queue(pool)
        metrics_tasks.report()
        execute("VACUUM ANALYZE")


def _add_queue(size: Size, pool: Pool) -> None:
    chance, members = random.Random(0), list(Membership.objects.filter(account__is_project=True))
    Job.objects.bulk_create(
        Job(
            name=f"train-{chance.randrange(10_000)}",
            owner_id=member.user_id,
            project_id=member.account_id,
            pool=pool,
            command="python train.py",
            gpus=chance.choice(JOB_SIZES),
            slice_s=chance.choice([1, 4, 8]) * 3600,
            grace_s=60,
            funded=chance.random() > 0.15,
            submitted_at=NOW - timedelta(seconds=chance.randrange(6 * 3600)),
        )
        for member in [*members, *chance.choices(members, k=size.waiting_jobs - len(members))]
    )
    person = person_with_every_role()
    person.jobs.filter(state=Job.State.WAITING).update(sweep=Sweep.objects.create(owner=person))
    asked = Request.objects.filter(state=Request.State.PENDING).earliest("id")
    start_what_if(actor=person, request=asked, period=asked.period, gpu_hours=asked.gpu_seconds / 3600)


def _add_repairs(size: Size, pool: Pool) -> None:
    actor, all_nodes = person_with_every_role(), list(Node.objects.order_by("id"))
    for node in all_nodes[::50]:
        nodes.drain_node(actor=actor, node=node, reason="A fan has failed.")
    maintenance.plan_maintenance(
        actor=actor,
        pool=pool,
        nodes=[node.name for node in all_nodes[-size.nodes // 20 :]],
        starts_at=NOW + timedelta(days=2),
        ends_at=NOW + timedelta(days=2, hours=4),
        reason="New firmware.",
    )


@contextmanager
def _step(name: str) -> Iterator[None]:
    began = time.monotonic()
    yield
    print(f"  {name}: {time.monotonic() - began:.0f} s", flush=True)
