"""Groups' standing approvals, and the starters that they owe to new projects."""

from functools import partial

from budgets.models import Account, Pool, StandingApproval
from budgets.selectors.standing_approvals import standing_approvals
from budgets.services.standing_approvals import TERMS, end_standing_approval, set_standing_approval
from budgets.services.standing_grants import grant_starter
from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.lib.tables import quoted
from gpuportal.core.models import User
from gpuportal.lab_file import description
from gpuportal.lab_file.changes import Section

from .comparison import Comparison, differing

# In GPU-hours. It keeps the sums here finite, and the service then refuses the amount by name.
BEYOND_ANY_POOL = 1e12


def compare_standing_approvals(comparison: Comparison) -> None:
    """One that is not in force counts as absent, so a file that lists it sets it again."""
    stored = {(each.account_id, each.pool_id): each for each in standing_approvals().order_by("id")}
    left_out = {place: each for place, each in stored.items() if each.is_in_force}
    for wanted in comparison.lab.accounts:
        if (account := comparison.accounts.get(wanted.path.casefold())) is None or account.archived_at:
            continue
        for approval in wanted.standing_approvals:
            with comparison.about(f"standing approval of {account}", approval.place):
                if (pool := comparison.pools.get(approval.pool.casefold())) is None:
                    hint = comparison.hint(approval.pool, comparison.pools)
                    raise Refused(f"There is no pool {quoted(approval.pool)}.{hint}")
                left_out.pop((account.pk, pool.pk), None)
                _compare(comparison, account, pool, approval, stored.get((account.pk, pool.pk)))
    # Slurm has no such thing, so what is imported from it leaves none out.
    if comparison.lab.accounts and not comparison.lab.is_imported:
        for each in left_out.values():
            comparison.left_out(Section.STANDING, each.account, f"end it in {each.pool}", partial(_end, each))


def compare_starters(comparison: Comparison) -> None:
    """After the described allocations, which come first for the room, and take the place of a starter."""
    if comparison.lab.is_imported or comparison.difference.problems:
        return
    funded = {
        (id(comparison.account(each.account)), each.pool.casefold()) for each in comparison.lab.allocations
    }
    approvals = [each for each in standing_approvals().filter(starter_gpu_seconds__gt=0) if each.is_in_force]
    for key, project in comparison.accounts.items():
        if project.pk or not project.is_project or project.archived_at:
            continue
        parent = comparison.accounts[key.rpartition("/")[0]]
        for each in approvals:
            if each.account_id == parent.pk and (id(project), each.pool.name.casefold()) not in funded:
                detail = f"a starter in {each.pool}, if {parent} can give one"
                comparison.add(Section.ALLOCATIONS, project, detail, partial(_give_starter, each, project))


def _compare(
    comparison: Comparison,
    account: Account,
    pool: Pool,
    wanted: description.StandingApproval,
    stored: StandingApproval | None,
) -> None:
    if account.is_project:
        raise Refused("Only a group has one.")
    if wanted.terms.get("every") not in (None, *StandingApproval.Every.values):
        raise Refused("It is month or quarter.", field="every")
    terms = dict(wanted.terms)
    for name in ("gpu_hours", "starter_gpu_hours"):
        if name in terms:
            terms[name.replace("hours", "seconds")] = round(min(terms.pop(name), BEYOND_ANY_POOL) * HOUR)
    if stored and stored.is_in_force and not differing(stored, terms):
        return
    before = {name: getattr(stored, name) for name in TERMS} if stored else {}
    detail = StandingApproval(pool=pool, **before | terms).summary
    make = partial(_set, account, pool, wanted)
    (comparison.change if stored else comparison.add)(Section.STANDING, account, detail, make)


def _set(account: Account, pool: Pool, wanted: description.StandingApproval, actor: User) -> None:
    try:
        set_standing_approval(actor=actor, account=account, pool=pool, from_lab_file=True, **wanted.terms)
    except Refused as refusal:
        # With its field, the message would speak of an allocation's `weight`.
        raise Refused(f"its standing approval in {pool} ({refusal.field}): {refusal}") from refusal


def _end(approval: StandingApproval, actor: User) -> None:
    end_standing_approval(actor=actor, approval=approval, from_lab_file=True)


def _give_starter(approval: StandingApproval, project: Account, actor: User) -> None:
    """As it is by then: the same file may have changed it, or ended it."""
    for current in standing_approvals().filter(pk=approval.pk, starter_gpu_seconds__gt=0):
        grant_starter(current, project, actor)
