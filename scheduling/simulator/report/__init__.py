"""One HTML file that sets policies side by side, and opens offline."""

from collections.abc import Mapping
from dataclasses import asdict
from heapq import nlargest
from operator import itemgetter
from typing import Any

from django.template.loader import render_to_string
from plotly.offline import get_plotlyjs

from gpuportal.core.lib.durations import format_duration
from scheduling.planner.snapshot import HOUR
from scheduling.simulator.files.reading import cautions

from ..figures import Result
from ..figures.accounts import AccountDelivery
from ..figures.scorecard import FIGURES, scorecard
from ..figures.waits import SizeWaits
from ..futures import EVERYBODY_SAVES, NOBODY_SAVES
from ..summary import describe, explain_futures
from ..workload import Workload
from .timeline import Timeline

POLICY_MEANINGS = {
    "fairshare": "The portal's planner: shares, slices, promises and preemption.",
    NOBODY_SAVES: "The portal's planner, with scripts that never checkpoint. Each runs uninterrupted.",
    EVERYBODY_SAVES: "The portal's planner, with scripts that checkpoint on a notice. They take turns.",
    "fifo": "Whatever fits starts, oldest first, and runs to its end.",
    "quota": "Like fifo, but no project goes beyond its weight, except with a single job.",
}
MOST_CHARTED_ACCOUNTS = 40
MOST_LISTED_FAULTS = 10

# What the template and its script are given.
Entry = dict[str, Any]


def render_report(name: str, workload: Workload, results: Mapping[str, Result]) -> str:
    deliveries = {policy: list(map(_delivery, result.deliveries)) for policy, result in results.items()}
    waits = {policy: list(map(_waits, result.waits_by_size)) for policy, result in results.items()}
    context = {
        "name": name,
        "description": describe(workload),
        "futures": explain_futures(workload, results),
        "cautions": cautions(workload),
        "policies": [_policy(policy, result) for policy, result in results.items()],
        "scorecard": scorecard(results),
        "accounts": _side_by_side(deliveries),
        "most_charted_accounts": MOST_CHARTED_ACCOUNTS,
        "sizes": _side_by_side(waits),
        "charts": {
            "policies": list(results),
            "deliveries": {policy: _heaviest(entries) for policy, entries in deliveries.items()},
            "waits": waits,
            "timeline": Timeline(workload).chart({policy: result.runs for policy, result in results.items()}),
        },
        "plotly_js": get_plotlyjs(),
    }
    return render_to_string("simulator/report.html", context)


def _policy(policy: str, result: Result) -> Entry:
    verdicts = [figure.score(result).meets_goal for figure in FIGURES]
    return {
        "name": policy,
        "meaning": POLICY_MEANINGS[policy],
        "goals_met": verdicts.count(True),
        "verdicts": [verdict for verdict in verdicts if verdict is not None],
        "demand_to_supply": result.demand_to_supply,
        "faults": result.faults[:MOST_LISTED_FAULTS],
    }


def _delivery(delivery: AccountDelivery) -> Entry:
    return {
        "account": delivery.account,
        "weight": delivery.weight,
        "owed": delivery.owed / HOUR,
        "delivered": delivery.delivered / HOUR,
        "pct": delivery.pct,
    }


def _waits(waits: SizeWaits) -> Entry:
    return asdict(waits) | {
        "p50_text": format_duration(waits.p50_s or 0, most_units=2),
        "p90_text": format_duration(waits.p90_s or 0, most_units=2),
    }


def _side_by_side(by_policy: Mapping[str, list[Entry]]) -> list[tuple[Entry, ...]]:
    """Every policy lists the same accounts, and the same sizes, in the same order."""
    return list(zip(*by_policy.values(), strict=True))


def _heaviest(deliveries: list[Entry]) -> list[Entry]:
    heaviest = nlargest(MOST_CHARTED_ACCOUNTS, deliveries, key=itemgetter("weight"))
    return [delivery for delivery in deliveries if delivery in heaviest]
