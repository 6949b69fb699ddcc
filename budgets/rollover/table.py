"""The table: what each account has now, and what it would have in the next period. Nothing here writes."""

import hashlib
import math
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from django.utils import formats, timezone

from budgets import permissions
from budgets.accounting.capacity import WEIGHT_TOLERANCE, kept_fraction
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Span, Timeline
from budgets.accounting.weights import own_weight
from budgets.models import Account, Allocation, Pool
from budgets.selectors.balances import Balance, balances
from budgets.selectors.projections import projections
from gpuportal.core import clock
from gpuportal.core.clock import from_seconds, to_seconds
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User

from .calendar import WEEK, turning_point, usual_level

# Weights are shown and exported with this many decimals.
DECIMALS = 2


@dataclass
class Row:
    account: Account
    # 1 for a child of the account that is planned.
    depth: int
    # A manager decides for children only. Rows further down keep the proportions that their managers chose.
    may_change: bool
    weight_now: float
    # What it has for most of the time that is left, which a change for a day or two does not alter.
    usual_weight: float
    # GPU-seconds that will be unspent, at the present pace, in allocations that end before the period.
    lapsing: int
    # Its other allocations in the period. The plan only fills up to `weight`.
    continuing: Timeline
    # Made by an earlier plan for this very period.
    replaced: list[Allocation]
    # What it starts from: its usual weight, or what an earlier plan gave it.
    basis: float
    weight: float = 0.0
    # What it gets if no weight is given for it.
    in_proportion: float = 0.0
    is_changed: bool = False
    # Whether a weight was given for it that cannot be used.
    is_refused: bool = False
    to_grant: list[Span] = field(default_factory=list)
    error: str = ""

    @property
    def gpu_seconds(self) -> int:
        return round(Timeline(self.to_grant).total_area())

    @property
    def planned(self) -> Timeline:
        return self.continuing + Timeline(self.to_grant)

    @property
    def is_as_planned_before(self) -> bool:
        difference = Timeline(self.to_grant) - own_weight(self.replaced)
        return all(abs(difference.at(time)) < WEIGHT_TOLERANCE for time in difference.times)

    @property
    def is_unfunded(self) -> bool:
        return self.weight == 0 and not self.continuing.spans


@dataclass
class Table:
    account: Account
    pool: Pool
    period: Period
    # The planned account's own weight in the period, at its lowest.
    available: float
    rows: list[Row]
    error: str = ""

    @property
    def assigned(self) -> float:
        return sum(row.weight for row in self.rows if row.depth == 1)

    @property
    def unfunded(self) -> list[Row]:
        return [row for row in self.rows if row.is_unfunded]

    @property
    def lapsing(self) -> int:
        return sum(row.lapsing for row in self.rows if row.account.is_project)

    @property
    def errors(self) -> list[str]:
        by_row = [f"{row.account}: {row.error}" for row in self.rows if row.error]
        return [self.error, *by_row] if self.error else by_row

    @property
    def fingerprint(self) -> str:
        """Differs whenever applying the table would do something else."""
        effects = [
            (row.account.pk, round(row.weight, 6), [old.pk for old in row.replaced]) for row in self.rows
        ]
        return hashlib.sha256(repr((self.pool.pk, self.period, effects)).encode()).hexdigest()[:32]


def draw_up(
    *, actor: User, account: Account, pool: Pool, period: Period, weights: Mapping[int, float]
) -> Table:
    """`weights` has the changed rows, by account. All others keep their proportion of their parent."""
    planner = _Drawing(actor, account, pool, period)
    own = planner.row_of(account, depth=0)
    offered = (
        Timeline([Span(planner.start, planner.end, pool.gpus)]) if account.is_root else planner.all_of(own)
    )
    available = offered.lowest(planner.start, planner.end).level

    children = planner.rows_below(own)
    in_children = sum(child.basis for child in children)
    if account.is_root:
        scale = kept_fraction(in_children, pool.gpus)
    else:
        scale = available / max(own.basis, in_children) if in_children else 0
    rows = list(planner.fill(children, scale, weights))
    table = Table(account, pool, period, available, rows, planner.overflow(account, offered, children))
    if unknown := weights.keys() - {row.account.pk for row in rows}:
        table.error = f"Account {min(unknown)} is not in this table."
    return table


class _Drawing:
    """Reads the subtree in a fixed number of queries, and works the rows out from the top down."""

    def __init__(self, actor: User, account: Account, pool: Pool, period: Period) -> None:
        now = clock.now()
        self.pool, self.period = pool, period
        self.start, self.end = to_seconds(period.starts_at), to_seconds(period.ends_at)
        self.managed = set(permissions.managed_groups(actor).values_list("pk", flat=True))
        self.children: dict[int | None, list[Account]] = defaultdict(list)
        for each in Account.objects.filter(lineage__startswith=account.lineage, archived_at=None).order_by(
            "name"
        ):
            self.children[each.parent_id].append(each)

        # If the last period is already over, its last moment stands for "now".
        turn = turning_point(account, pool)
        self.basis_at = to_seconds(turn) - 1 if turn and turn <= now else to_seconds(now)
        self.turn = to_seconds(turn) if turn else None

        in_subtree = Allocation.objects.filter(pool=pool, account__lineage__startswith=account.lineage)
        found = balances(in_subtree.filter(ends_at__gt=from_seconds(self.basis_at) - WEEK))
        self.projections = projections(found)
        self.balances: dict[int, list[Balance]] = defaultdict(list)
        for balance in found:
            self.balances[balance.allocation.account_id].append(balance)

    def row_of(self, account: Account, depth: int) -> Row:
        allocations = [balance.allocation for balance in self.balances[account.pk]]
        planned = [each for each in allocations if each.is_planned and each.state == "upcoming"]
        replaced = [each for each in planned if each.period == self.period]
        others = own_weight(each for each in allocations if each not in replaced)
        usual_weight = self.usual_weight(allocations)
        return Row(
            account,
            depth,
            may_change=account.parent_id in self.managed,
            weight_now=own_weight(allocations).at(self.basis_at),
            usual_weight=usual_weight,
            lapsing=sum(
                self.projections[each.pk].lapsing
                for each in allocations
                if self.basis_at < to_seconds(each.ends_at) <= self.start
            ),
            continuing=Timeline(step for step in others.steps(self.start, self.end) if step.level),
            replaced=replaced,
            basis=usual_level(others + own_weight(replaced), self.start, self.end)
            if replaced
            else usual_weight,
        )

    def usual_weight(self, allocations: list[Allocation]) -> float:
        """Over what is left of its present budget, and at least over the last week of that."""
        begun = [each for each in allocations if to_seconds(each.starts_at) <= self.basis_at]
        end = max((to_seconds(each.ends_at) for each in begun), default=0)
        if end <= self.basis_at:
            return 0.0
        end = min(end, self.turn or end)
        start = min(self.basis_at, end - int(WEEK.total_seconds()))
        return usual_level(own_weight(begun), start, end)

    def all_of(self, row: Row) -> Timeline:
        return row.continuing + own_weight(row.replaced)

    def rows_below(self, parent: Row) -> list[Row]:
        rows = [self.row_of(child, parent.depth + 1) for child in self.children[parent.account.pk]]
        if any(row.replaced for row in rows):
            # An earlier plan stands for all of these siblings, also those that it left with nothing.
            for row in rows:
                row.basis = usual_level(self.all_of(row), self.start, self.end)
        elif parent.replaced:
            parent.basis = parent.usual_weight
        return rows

    def fill(self, rows: list[Row], scale: float, weights: Mapping[int, float]) -> Iterator[Row]:
        for row in rows:
            # A plan takes nothing away from allocations that it did not make, such as a renewal.
            has_anyway = row.continuing.lowest(self.start, self.end).level
            row.weight = row.in_proportion = max(row.basis * scale, has_anyway)
            if row.account.pk in weights:
                self._change(row, weights[row.account.pk])
                if row.weight < has_anyway - WEIGHT_TOLERANCE:
                    row.error = f"It already has {format_gpus(has_anyway)} then. Cut that allocation first."
                row.is_refused = bool(row.error)
            steps = row.continuing.steps(self.start, self.end)
            missing = (step._replace(level=row.weight - step.level) for step in steps)
            row.to_grant = [step for step in missing if step.level > WEIGHT_TOLERANCE]
            if row.replaced and abs(row.weight - row.basis) < WEIGHT_TOLERANCE:
                # It stays as it was planned, with any day that has been changed since.
                row.to_grant = [
                    step for step in own_weight(row.replaced).steps(self.start, self.end) if step.level
                ]
            yield row

            children = self.rows_below(row)
            whole = max(row.basis, sum(child.basis for child in children))
            yield from self.fill(children, row.weight / whole if whole else 0, weights)
            row.error = row.error or self.overflow(row.account, row.planned, children)

    def overflow(self, account: Account, offered: Timeline, children: list[Row]) -> str:
        granted = Timeline(span for child in children for span in child.planned.spans)
        tightest = (offered - granted).lowest(self.start, self.end)
        if tightest.level >= -WEIGHT_TOLERANCE:
            return ""
        day = formats.date_format(timezone.localdate(from_seconds(tightest.start)))
        return (
            f"The accounts in {account} would have {format_gpus(-tightest.level)} more than it has, on {day}."
        )

    def _change(self, row: Row, weight: float) -> None:
        if not math.isfinite(weight) or not 0 <= weight <= self.pool.gpus:
            row.error = f"A weight is from 0 to {format_gpus(self.pool.gpus)}."
        elif not row.may_change:
            # An exported table lists these rows too, as they were before or after their parent changed.
            if round(weight, DECIMALS) not in (round(row.weight, DECIMALS), round(row.basis, DECIMALS)):
                row.error = "Only a manager of its parent can change it. It keeps its proportion."
        elif round(weight, DECIMALS) != round(row.weight, DECIMALS) or not row.weight:
            row.weight, row.is_changed = weight, weight != row.weight
