"""The map of a pool."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import groupby
from typing import Any

from django.db.models import Sum
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.gzip import gzip_page

from budgets.models import Pool
from budgets.views.choosing import chosen_pool
from gpuportal.core import clock
from gpuportal.core.pages import PageRequest, render_live
from scheduling.gpu_map.conditions import is_unobserved
from scheduling.gpu_map.holds import outside_runs_at
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.rows import NodeRow, Seat, read_rows, seats_of
from scheduling.gpu_map.search import Search
from scheduling.occupancy import Occupancy, nodes_of

from . import drawing
from .choices import MapChoices, in_address, query_for
from .shades import COLOURINGS, Shade, colouring_by
from .tiles import tiles_of
from .use import uses_of

# Up to this many nodes each get a wide row. More become tiles, which shrink once for a very large pool.
MOST_WIDE_NODES = 25
MOST_ROOMY_GPUS = 2048
# Every refresh reads the whole pool, so a larger one is refreshed less often.
GPUS_PER_SECOND_OF_REFRESH = 500
SHORTEST_REFRESH_S = 2
# The value of `only` that is no shade.
TROUBLE = "trouble"


@gzip_page
def gpu_map(request: PageRequest) -> HttpResponse:
    pool = chosen_pool(request)
    if pool is None:
        return render(request, "no_pool.html", {"title": "GPUs"})
    form = MapChoices(request.GET)
    context: dict[str, Any] = {"pool": pool, "form": form, "colourings": COLOURINGS}
    if not form.is_valid():
        return render(request, "scheduling/gpus.html", context, status=400)

    choices = form.cleaned_data
    moment, colour = choices["at"], choices["colour"] or "account"
    search = Search(choices["q"], moment) if choices["q"] else None
    rows = read_rows(nodes_of(pool).select_related(None).select_related("drained_by"), moment)
    occupancy = _occupancy(pool, rows)
    context |= _drawn(pool, rows, moment, colour, search, choices["only"])
    context |= {
        "moment": moment,
        "at_query": query_for(moment),
        "colour": colour,
        "search": search,
        "occupancy": occupancy,
        "refresh_s": max(SHORTEST_REFRESH_S, occupancy.installed // GPUS_PER_SECOND_OF_REFRESH),
        "earlier": in_address(moment.at - timedelta(hours=1)),
    }
    if moment.is_now:
        context["clusters"] = [(each, is_unobserved(each, moment)) for each in pool.clusters.order_by("name")]
    else:
        later = moment.at + timedelta(hours=1)
        context["later"] = in_address(later) if later <= clock.now() else None
        context["unplaced_gpus"] = _unplaced_gpus(pool, moment, occupancy)
        context["has_pencilled"] = any(seat.is_pencilled for seat in seats_of(rows))
    return render_live(request, "scheduling/gpus.html", context)


def _drawn(
    pool: Pool, rows: Sequence[NodeRow], moment: Moment, colour: str, search: Search | None, only: str
) -> dict[str, Any]:
    uses = uses_of(_gpu_ids(rows), moment, sparklines=False) if colour == "use" else {}
    shade_of = drawing.shade_seats(rows, colouring_by(colour, pool), uses)
    wanted = _wanted(rows, shade_of, search, only)
    shown = rows if wanted is None else [row for row in rows if not wanted.isdisjoint(row.seats)]
    drawn: dict[str, Any] = {
        "legend": drawing.legend_of(shade_of),
        "phases": Counter(seat.hold.phase for seat in seats_of(rows) if seat.hold),
        "nodes_in_trouble": sum(row.needs_a_look for row in rows),
        "nodes_in_all": len(rows),
        "nodes_shown": len(shown),
        "gpus_wanted": None if wanted is None else len(wanted),
    }
    if len(shown) <= MOST_WIDE_NODES:
        uses = uses_of(_gpu_ids(shown), moment, sparklines=True)
        return drawn | {"nodes": drawing.draw(shown, shade_of, uses, wanted=wanted)}

    nodes = drawing.draw(shown, shade_of, uses, wanted=wanted, one_shade_each=True)
    by_cluster = groupby(nodes, lambda each: each.row.node.cluster)
    return drawn | {
        "tiles": [(cluster, tiles_of(same, query_for(moment))) for cluster, same in by_cluster],
        "gpus_per_tile": max(len(row.seats) for row in shown),
        "is_dense": len(_gpu_ids(shown)) > MOST_ROOMY_GPUS,
    }


def _wanted(
    rows: Sequence[NodeRow], shade_of: Mapping[Seat, Shade], search: Search | None, only: str
) -> set[Seat] | None:
    """None if the reader wants all of them."""
    found = search.seats_in(rows) if search else None
    if not only:
        return found
    if only == TROUBLE:
        chosen = set(seats_of([row for row in rows if row.needs_a_look]))
    else:
        chosen = {seat for seat, shade in shade_of.items() if shade.key == only}
    return chosen if found is None else chosen & found


def _gpu_ids(rows: Sequence[NodeRow]) -> list[int]:
    return [seat.gpu_id for seat in seats_of(rows)]


def _occupancy(pool: Pool, rows: Sequence[NodeRow]) -> Occupancy:
    holds = [seat.hold for seat in seats_of(rows) if seat.hold]
    funded, outside = sum(hold.funded for hold in holds), sum(hold.is_outside for hold in holds)
    return Occupancy(
        installed=sum(len(row.seats) for row in rows),
        funded=funded,
        spare=len(holds) - funded - outside,
        outside=outside,
        free=sum(seat.state == "free" for row in rows if row.condition.takes_work for seat in row.seats),
        virtual=any(row.node.cluster.is_virtual for row in rows),
    )


def _unplaced_gpus(pool: Pool, moment: Moment, occupancy: Occupancy) -> int:
    """Of outside work that the map has no room for, as when imported history names nodes that are gone."""
    recorded = outside_runs_at(moment).filter(cluster__pool=pool).aggregate(gpus=Sum("gpus", default=0))
    return max(0, recorded["gpus"] - occupancy.outside)
