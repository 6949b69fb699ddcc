"""The whole tree of a pool, with the figures from the planner's last pass."""

import math
from dataclasses import dataclass

from django.db.models import Count, Sum

from budgets.models import Account, Pool, ids_in
from budgets.selectors.shares import shares
from gpuportal.core import clock
from scheduling.explanations.stored_reasons import loaded_figures
from scheduling.models import Job, Plan, Run
from scheduling.monitoring.health import SILENCE


@dataclass
class Standing:
    account: Account
    weight: float = 0.0
    # Funded GPUs, with those earmarked for it.
    held: int = 0
    # None for an account without weight.
    standing: float | None = None
    within_share: bool = False
    spare: int = 0
    waiting_jobs: int = 0


def standings(pool: Pool) -> list[Standing]:
    """Each account after its parent, without the root, which competes with nobody."""
    accounts = Account.objects.filter(archived_at=None).exclude(parent=None)
    rows = {account.pk: Standing(account) for account in accounts}

    plan = Plan.objects.only("made_at", "figures").get(pool=pool)
    for figures in map(loaded_figures, plan.figures):
        if row := rows.get(figures.account):
            row.weight, row.held, row.within_share = figures.weight, figures.held, figures.within_share
            row.standing = None if math.isinf(figures.standing) else figures.standing

    # With the dispatcher down its figures age, but a weight that has ended must not be shown as if it stood.
    if plan.made_at < clock.now() - SILENCE:
        now_shares = shares(pool, clock.now(), pool.settings.standing_window_s)
        for account_id, row in rows.items():
            row.weight = now_shares[account_id].weight

    def from_the_top(lineage: str) -> list[Standing]:
        return [rows[account_id] for account_id in ids_in(lineage) if account_id in rows]

    spare_runs = Run.objects.live().filter(cluster__pool=pool, funded=False)
    for lineage, gpus in spare_runs.values_list("job__project__lineage").annotate(Sum("job__gpus")):
        for row in from_the_top(lineage):
            row.spare += gpus
    waiting = Job.objects.filter(Job.not_blocked(), Job.naming(pool.pk), state=Job.State.WAITING)
    for lineage, jobs in waiting.values_list("project__lineage").annotate(Count("id")):
        for row in from_the_top(lineage):
            row.waiting_jobs += jobs

    return sorted(rows.values(), key=lambda row: row.account.tree_order)
