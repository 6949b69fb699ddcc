"""What a change would do, found by making it and taking it back. So a form shows what sending it does."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from datetime import datetime

from django.db import transaction
from django.db.models import Max

from budgets.accounting.capacity import WEIGHT_TOLERANCE
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Timeline
from budgets.accounting.weights import effective_weight
from budgets.locking import lock_pool, lock_tree
from budgets.models import Allocation, Pool, Rate
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds

from .balances import Balance, balances


@dataclass(frozen=True)
class WeightStep:
    starts_at: datetime
    ends_at: datetime
    before: float
    after: float

    @property
    def period(self) -> Period:
        return Period.covering(self.starts_at, self.ends_at)

    @property
    def is_changed(self) -> bool:
        return abs(self.after - self.before) > WEIGHT_TOLERANCE


@dataclass(frozen=True)
class Effect:
    """What happens to one allocation. `before` is None if the change makes it."""

    before: Balance | None
    after: Balance
    # From now on, with loans.
    weights: list[WeightStep]


def preview(change: Callable[[], object], *, pool: Pool | None = None) -> list[Effect]:
    """Raises what the change raises. Name the `pool` if the change locks only that, and not the tree."""
    with transaction.atomic():
        if pool:
            lock_pool(pool.pk)
        else:
            lock_tree()
        rates = Rate.objects.filter(allocation__pool=pool) if pool else Rate.objects.all()
        last_id = Rate.objects.aggregate(last=Max("id", default=0))["last"]
        with transaction.atomic():
            change()
            touched = rates.filter(id__gt=last_id).order_by("id").values_list("allocation", flat=True)
            after = _balances(list(touched))
            transaction.set_rollback(True)
        before = _balances(after.keys())
        transaction.set_rollback(True)  # or the lock would raise the version
    return [Effect(before.get(pk), new, _weight_steps(before.get(pk), new)) for pk, new in after.items()]


def _balances(ids: Collection[int]) -> dict[int, Balance]:
    found = {each.allocation.pk: each for each in balances(Allocation.objects.filter(pk__in=ids))}
    return {pk: found[pk] for pk in ids if pk in found}


def _weight_steps(before: Balance | None, after: Balance) -> list[WeightStep]:
    old = effective_weight([before.allocation]) if before else Timeline()
    new = effective_weight([after.allocation])
    start = to_seconds(max(clock.now(), (before or after).allocation.starts_at))
    end = to_seconds(max(after.allocation.ends_at, (before or after).allocation.ends_at))
    steps: list[WeightStep] = []
    for step in (old + new).steps(start, end):
        starts_at, levels = from_seconds(step.start), (old.at(step.start), new.at(step.start))
        if steps and (steps[-1].before, steps[-1].after) == levels:
            starts_at = steps.pop().starts_at
        steps.append(WeightStep(starts_at, from_seconds(step.end), *levels))
    return steps
