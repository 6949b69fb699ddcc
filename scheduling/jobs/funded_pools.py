"""Finds a project's hours in other pools, to warn when a job is sent to a pool where it would be spare."""

from budgets.accounting.funds import load_funds
from budgets.models import Account, Pool
from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_gpu_hours
from scheduling.bookings.prospects import Prospects, prospect_of
from scheduling.models import Job


def free_balance(project: Account, pool: Pool) -> int:
    return load_funds(pool, clock.now(), project=project)[project.pk].free_balance


def other_funded_pools(project: Account, *, besides: Pool) -> list[tuple[Pool, int]]:
    """The other governed pools where the project has free GPU-seconds, with the amounts, largest first."""
    elsewhere = project.allocations.active(clock.now()).exclude(pool=besides)
    if not (funded_in := list(elsewhere.values_list("pool", flat=True))):
        return []
    pools = Pool.objects.filter(pk__in=funded_in, clusters__governed_since__isnull=False).distinct()
    balances = [(pool, free) for pool in pools if (free := free_balance(project, pool))]
    return sorted(balances, key=lambda each: -each[1])


def pools_that_fund(job: Job) -> list[Pool]:
    """Those of its pools in which it could start funded now."""
    usable = [pool for pool in job.pools if not job.refusal_in(pool.pk)]
    prospects = Prospects([job.project_id])
    return [
        pool
        for pool in usable
        if ((prospect := prospects.of(job, pool.pk)) and prospect.is_open)
        or job.as_in(pool).set_aside <= free_balance(job.project, pool)
    ]


def wrong_pool_warning(job: Job) -> str:
    """A warning if the job would run as spare here but could be funded in another pool. Otherwise ""."""
    if not job.funded or not (others := other_funded_pools(job.project, besides=job.pool)):
        return ""
    if job.pool_list_id and pools_that_fund(job):
        return ""
    if (prospect := prospect_of(job)) and prospect.fits:
        return ""
    pool, free = others[0]
    if not free_balance(job.project, job.pool) < job.set_aside <= free:
        return ""
    return (
        f"{job.project} has too few free hours in {job.pool}, so it runs as spare and can be preempted. "
        f"It has {format_gpu_hours(free)} in {pool}."
    )
