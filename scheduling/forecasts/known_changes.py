"""Reads what is already known to change in a pool: allocations that begin or end, and outside work's ends."""

from collections import defaultdict
from collections.abc import Iterator

from budgets.accounting.capacity import kept_fraction
from budgets.accounting.funds import load_funds
from budgets.accounting.metering import Fund
from budgets.accounting.timeline import Timeline
from budgets.accounting.weights import effective_weight
from budgets.models import Allocation, Pool
from gpuportal.core.clock import from_seconds
from scheduling.explanations.obstacles import outside_holds, without
from scheduling.planner.snapshot import Snapshot
from scheduling.selectors.snapshots import Hardware
from scheduling.simulator.forecasting.changes import Change, Funding
from scheduling.simulator.forecasting.forecast import LOOK_AHEAD_S


def changes_ahead(pool: Pool, snapshot: Snapshot) -> list[Change]:
    """The known changes to funding, weights and outside work, within the time that a forecast covers."""
    now, horizon = snapshot.now, snapshot.now + LOOK_AHEAD_S
    changes = list(_changes_of_funding(pool, now, horizon))

    holds = defaultdict(list)
    for hold in outside_holds(pool):
        if hold.ends_by:
            # Outside work that is past its end is assumed to end after one hand-over.
            holds[max(hold.ends_by, now + snapshot.settings.handover_s)].append(hold)
    granted = _granted_weights(pool, now, horizon)
    grants_change_at = {time for weight in granted.values() for time in weight.times if time > now}

    nodes = {node.id: node for node in snapshot.nodes}
    top_level = [account.id for account in snapshot.accounts if account.parent is None]
    weights = {account.id: account.weight for account in snapshot.accounts}
    in_service = Hardware(pool).in_service
    for time in sorted(time for time in {*holds, *grants_change_at} if time <= horizon):
        freed = {}
        for hold in (hold for hold in holds[time] if hold.node in nodes):
            node = nodes[hold.node] = freed[hold.node] = without(nodes[hold.node], hold)
            in_service += hold.gpus if node.reachable and not node.draining else 0
        # The part of their weights that accounts keep grows with the GPUs in service.
        kept = kept_fraction(sum(granted[each].at(time) for each in top_level), min(pool.gpus, in_service))
        earlier, weights = weights, {each: kept * granted[each].at(time) for each in weights}
        changed = {each: weight for each, weight in weights.items() if weight != earlier[each]}
        changes.append(Change(time, list(freed.values()), changed))
    return changes


def _granted_weights(pool: Pool, now: int, horizon: int) -> dict[int, Timeline]:
    by_account = defaultdict(list)
    for allocation in Allocation.objects.filter(
        pool=pool, ends_at__gt=from_seconds(now), starts_at__lte=from_seconds(horizon)
    ).prefetch_related("rates"):
        by_account[allocation.account_id].append(allocation)
    return defaultdict(Timeline, {account: effective_weight(each) for account, each in by_account.items()})


def _changes_of_funding(pool: Pool, now: int, horizon: int) -> Iterator[Change]:
    funding: dict[int, dict[int, Funding]] = defaultdict(dict)
    for project, project_funds in load_funds(pool, from_seconds(now)).items():
        for time in {time for fund in project_funds.funds for time in (fund.starts_at, fund.ends_at)}:
            if now < time <= horizon:
                funding[time][project] = _funding_at(time, project_funds.funds)
    return (Change(time, funding=by_project) for time, by_project in funding.items())


def _funding_at(time: int, funds: list[Fund]) -> Funding:
    active = [fund for fund in funds if fund.is_active(time)]
    return Funding(
        begun=sum(fund.left for fund in active if fund.starts_at == time),
        at_most=sum(fund.left for fund in active),
    )
