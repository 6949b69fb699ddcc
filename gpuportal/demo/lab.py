"""Sets up the made-up lab."""

from datetime import datetime, timedelta

from django.contrib.auth.hashers import make_password
from django.db import transaction
from django.db.models import Value
from django.db.models.functions import Concat
from django.utils import timezone

from budgets.accounting import ledger
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span
from budgets.models import Account, Allocation, LedgerEntry, Membership, Pool, Rate
from budgets.rollover.calendar import next_period
from budgets.services import accounts, adjusting, allocations, outcomes, requests
from gpuportal.core import clock
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.models import User
from gpuportal.core.services import people
from scheduling.services.clusters import create_local_pool

from . import bookings, cast, delegating, history, money

BUDGET_DAYS_LEFT = 31
# Everything is scaled down, so that jobs take turns while someone watches.
POOL_SETTINGS = {
    "min_slice_s": 20,
    "max_slice_s": 120,
    "default_limit_s": 900,
    "covered_s": 60,
    "quick_max_slice_s": 20,
    "max_grace_s": 10,
    "spare_max_grace_s": 5,
    "patience_s": 8,
    "handover_s": 8,
    "stuck_after_s": 30,
    "parked_after_s": 60,
    "parked_warning_s": 60,
}


@transaction.atomic
def set_up_lab() -> None:
    # The director is the administrator, and has no password: nobody can run a command in the demo.
    director = User.objects.create_superuser(cast.DIRECTOR, full_name=cast.OTHERS[cast.DIRECTOR])
    everyone = _add_people(director)
    pool = create_local_pool(
        governed=True,
        actor=director,
        name=cast.POOL,
        virtual_nodes=cast.NODES,
        virtual_gpus=cast.GPUS_PER_NODE,
        **POOL_SETTINGS,
    )
    began_at = clock.now() - timedelta(seconds=history.length_s())
    tree = _add_accounts(director, everyone, pool, began_at)
    history.store_history(pool, began_at)
    money.add_money(director, pool)

    for username, path, kind, title in cast.OUTCOMES:
        outcomes.record_outcome(
            actor=everyone[username], allocation=tree[path].allocations.get(), kind=kind, title=title
        )

    delegating.delegate(everyone, tree, pool)
    today = timezone.localdate()
    for username, path, gpus, days, purpose in cast.REQUESTS:
        requests.submit_request(
            actor=everyone[username],
            account=tree[path],
            pool=pool,
            period=Period(today, today + timedelta(days=days - 1)),
            gpu_hours=gpus * days * 24,
            purpose=purpose,
        )
    delegating.let_a_request_be_overdue()
    bookings.add_bookings(everyone, tree, pool)


def _add_people(director: User) -> dict[str, User]:
    names = cast.OTHERS | {person.username: person.full_name for person in cast.SIGN_INS}
    for username, full_name in names.items():
        if username != director.username:
            people.create_person(
                actor=director, username=username, full_name=full_name, is_on_call=username == "oncall"
            )
    # A domain that is reserved for examples. The demo has no mail server, either.
    User.objects.update(email=Concat("username", Value("@example.org")))
    signing_in = User.objects.filter(username__in=[person.username for person in cast.SIGN_INS])
    signing_in.update(password=make_password(cast.demo_password()))
    return User.objects.in_bulk(field_name="username")


def _add_accounts(
    director: User, everyone: dict[str, User], pool: Pool, began_at: datetime
) -> dict[str, Account]:
    root, tree = accounts.create_root(actor=director, name=cast.LAB), {}
    for name, (weight, manager) in cast.PROGRAMS.items():
        tree[name] = program = accounts.create_account(
            actor=director, parent=root, name=name, is_project=False
        )
        accounts.set_member(
            actor=director, account=program, user=everyone[manager], role=Membership.Role.MANAGER
        )
        _grant_in_the_past(director, program, pool, weight, began_at)

    for made_up in cast.PROJECTS:
        program_name, name = made_up.path.split("/")
        manager_user = everyone[cast.PROGRAMS[program_name][1]]
        project = accounts.create_account(
            actor=manager_user, parent=tree[program_name], name=name, is_project=True
        )
        tree[made_up.path] = project
        for username in made_up.members:
            accounts.set_member(actor=manager_user, account=project, user=everyone[username])
        _grant_in_the_past(manager_user, project, pool, made_up.weight, began_at)

    # The programs already have their next period, so that their managers can plan it.
    for name, (weight, _) in cast.PROGRAMS.items():
        period = next_period(tree[name], pool)
        hours = weight * period.seconds / HOUR
        allocations.grant(actor=director, account=tree[name], pool=pool, period=period, gpu_hours=hours)
    return tree


def _grant_in_the_past(manager: User, account: Account, pool: Pool, weight: float, at: datetime) -> None:
    """The services only ever grant from now on, so the demo writes its past itself."""
    first_day = timezone.localdate(at)
    period = Period(first_day, timezone.localdate() + timedelta(days=BUDGET_DAYS_LEFT - 1))
    allocation = Allocation.objects.create(
        account=account, pool=pool, starts_at=period.starts_at, ends_at=period.ends_at, created_at=at
    )
    amount = round(weight * period.seconds)
    span = Span(clock.to_seconds(period.starts_at), clock.to_seconds(period.ends_at), weight)
    adjusting.add_rates(allocation, [span], Rate.Kind.GRANT, gpu_seconds=amount, made_at=at)
    ledger.post(
        [
            LedgerEntry(
                allocation=allocation, kind=LedgerEntry.Kind.GRANT, gpu_seconds=amount, at=at, actor=manager
            )
        ]
    )
