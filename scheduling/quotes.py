"""What a job would cost, and when it would start, before it is submitted."""

from dataclasses import dataclass

from budgets.purses import load_purses
from gpuportal.core import clock

from .estimates import estimate
from .models import Job
from .waiting import Outlook


@dataclass(frozen=True)
class Quote:
    """Amounts are GPU-seconds."""

    draft: Job
    free_balance: int
    outlook: Outlook | None

    @property
    def slice_cost(self) -> int:
        return self.draft.gpus * self.draft.slice_s

    @property
    def is_covered(self) -> bool:
        return self.draft.set_aside <= self.free_balance

    @property
    def left_after_slice(self) -> int:
        return self.free_balance - self.slice_cost

    @property
    def is_quick_sized(self) -> bool:
        job, settings = self.draft, self.draft.pool.settings
        return job.gpus <= settings.quick_max_gpus and job.slice_s <= settings.quick_max_slice_s


def quote(draft: Job) -> Quote:
    purse = load_purses(draft.pool, clock.now(), project=draft.project)[draft.project_id]
    return Quote(draft, purse.free_balance, estimate(draft))
