"""People, the tree of accounts, the pool, and two quarters' budgets with the requests for them."""

from datetime import date

from budgets.accounting import ledger
from budgets.accounting.periods import Period
from budgets.models import Account, Allocation, LedgerEntry, Membership, Outcome, Pool, Rate, Request
from budgets.services import accounts
from gpuportal.core.models import User
from scheduling.services import clusters

from .size import GPUS_PER_NODE, NOW, PAST, PEOPLE_PER_PROJECT, Size

LAST_QUARTER, THIS_QUARTER, NEXT_QUARTER = (
    Period.of_months(first_day, 3) for first_day in (date(2026, 10, 1), date(2027, 1, 1), date(2027, 4, 1))
)
GRANTED_PART = 0.95


def person_with_every_role() -> User:
    """Administrator, on-call, manager of the lab and of a program, and a researcher. They are shown most."""
    return User.objects.get(username="person0")


def add_organisation(size: Size) -> Pool:
    people = User.objects.bulk_create(
        User(
            username=f"person{number}",
            full_name=f"Person {number}",
            unix_account=f"person{number}",
            is_trusted=True,
            is_superuser=number == 0,
            is_staff=number == 0,
            is_on_call=number % 50 == 0,
        )
        for number in range(size.people)
    )
    pool = clusters.create_local_pool(
        actor=people[0], name="h100", virtual_nodes=1, virtual_gpus=GPUS_PER_NODE
    )
    Pool.objects.update(gpus=size.gpus)
    pool.clusters.update(
        options={"virtual_nodes": size.nodes, "virtual_gpus": GPUS_PER_NODE}, governed_since=NOW - PAST
    )

    weights = _add_accounts(size, people)
    for period in (LAST_QUARTER, THIS_QUARTER):
        _grant(pool, weights, period)
    Request.objects.bulk_create(
        _request(pool, account, NEXT_QUARTER, weights[account], state=Request.State.PENDING)
        for account in list(weights)[::4]
    )
    return Pool.objects.get()


def _add_accounts(size: Size, people: list[User]) -> dict[Account, float]:
    """Return each account's weight."""
    actor = people[0]
    root = accounts.create_root(actor=actor, name="Lab")
    programs = [
        accounts.create_account(actor=actor, parent=root, name=f"program-{number}", is_project=False)
        for number in range(size.programs)
    ]
    weights, memberships = dict.fromkeys(programs, 0.0), []
    for number in range(size.projects):
        program = programs[number % size.programs]
        project = accounts.create_account(
            actor=actor, parent=program, name=f"project-{number}", is_project=True
        )
        weights[project] = GRANTED_PART * size.gpus / size.projects
        weights[program] += weights[project]
        members = people[number * PEOPLE_PER_PROJECT :][:PEOPLE_PER_PROJECT]
        memberships += [Membership(account=project, user=member) for member in members]
        if number < size.programs:
            memberships.append(Membership(account=program, user=members[0], role=Membership.Role.MANAGER))
    Membership.objects.bulk_create(memberships, ignore_conflicts=True)
    return weights


def _grant(pool: Pool, weights: dict[Account, float], period: Period) -> None:
    bounds = {"starts_at": period.starts_at, "ends_at": period.ends_at}
    for account, weight in weights.items():
        amount = round(weight * period.seconds)
        allocation = Allocation.objects.create(
            account=account, pool=pool, created_at=period.starts_at, **bounds
        )
        Rate.objects.create(
            allocation=allocation,
            weight=weight,
            gpu_seconds=amount,
            parent=account.parent,
            made_at=period.starts_at,
            **bounds,
        )
        ledger.post(
            [LedgerEntry(allocation=allocation, kind="grant", gpu_seconds=amount, at=period.starts_at)]
        )
        request = _request(pool, account, period, weight, state=Request.State.APPROVED, allocation=allocation)
        request.decided_by, request.decided_at = person_with_every_role(), period.starts_at
        request.approved_first_day, request.approved_last_day = period.first_day, period.last_day
        request.approved_gpu_seconds = amount
        request.save()
        Outcome.objects.create(allocation=allocation, kind="paper", title="A paper", author=request.requester)


def _request(pool: Pool, account: Account, period: Period, weight: float, **fields: object) -> Request:
    below = Membership.objects.filter(account__lineage__startswith=account.lineage)
    return Request(
        account=account,
        pool=pool,
        requester=below.latest("user").user,
        first_day=period.first_day,
        last_day=period.last_day,
        gpu_seconds=round(weight * period.seconds),
        purpose="Ablations, and one long run.",
        sent_at=min(period.starts_at, NOW),
        **fields,
    )
