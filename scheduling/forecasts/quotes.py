"""What a job would cost, and when it would start, before it is submitted."""

from copy import copy
from dataclasses import dataclass

from budgets.accounting.funds import load_funds
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from scheduling.cpu_jobs.terms import why_it_would_wait
from scheduling.explanations.waiting import Outlook
from scheduling.jobs.protection import limit_left_s
from scheduling.jobs.running_out import budget_warning
from scheduling.models import Job
from scheduling.services.job_checks import check_times

from .estimates import estimate


@dataclass(frozen=True)
class Choice:
    """A job as uninterrupted or as sliced, and when it would then start."""

    draft: Job
    outlook: Outlook | None


@dataclass(frozen=True)
class Quote:
    """Amounts are GPU-seconds."""

    draft: Job
    free_balance: int
    outlook: Outlook | None
    warning: str
    # The draft with a slice if it is uninterrupted, and the reverse. None if spare, or if that is refused.
    other_way: Choice | None

    @property
    def both_ways(self) -> list[Choice]:
        """The draft and its alternative, if it has one, with the uninterrupted one first."""
        ways = [Choice(self.draft, self.outlook), *filter(None, [self.other_way])]
        return sorted(ways, key=lambda way: not way.draft.protection.is_uninterrupted)

    @property
    def protected_cost(self) -> int:
        return self.draft.gpus * self.draft.protection.seconds

    @property
    def is_covered(self) -> bool:
        return not self.draft.gpus or self.draft.set_aside <= self.free_balance

    @property
    def left_afterwards(self) -> int:
        return self.free_balance - self.protected_cost

    @property
    def is_quick_sized(self) -> bool:
        job, settings = self.draft, self.draft.pool.settings
        return job.gpus <= settings.quick_max_gpus and job.protection.seconds <= settings.quick_max_slice_s


def quote(draft: Job, *, slice_to_compare_s: int | None = None) -> Quote:
    project_funds = load_funds(draft.pool, clock.now(), project=draft.project)[draft.project_id]
    if not draft.gpus:
        now = clock.now()
        why = why_it_would_wait(draft, now)
        soonest = Outlook(None, now, obstacle=why) if why else Outlook(now, now, now)
        return Quote(draft, project_funds.free_balance, soonest, budget_warning(draft), other_way=None)
    outlook, other = estimate(draft), _the_other_way(draft, slice_to_compare_s)
    other_way = Choice(other, estimate(other)) if other else None
    return Quote(draft, project_funds.free_balance, outlook, budget_warning(draft, project_funds), other_way)


def _the_other_way(draft: Job, slice_s: int | None) -> Job | None:
    other, settings = copy(draft), draft.pool.settings
    if not draft.protection.is_uninterrupted:
        other.slice_s = None
    elif slice_s and slice_s <= settings.max_slice_s:
        other.slice_s = slice_s
    else:
        needed_s = max(limit_left_s(draft) or settings.usual_slice_s, settings.min_slice_s)
        other.slice_s = min(settings.usual_slice_s, needed_s)
    try:
        check_times(other, settings)
    except Refused:
        return None
    return other if draft.funded else None
