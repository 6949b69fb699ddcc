"""The map of a pool."""

from collections import Counter
from collections.abc import Mapping, Sequence
from datetime import timedelta
from itertools import groupby
from typing import Any

from django.core.paginator import Page
from django.db.models import QuerySet, Sum
from django.http import HttpResponse
from django.shortcuts import render
from django.views.decorators.gzip import gzip_page

from budgets.models import Pool
from budgets.views.choosing import chosen_pool
from gpuportal.core import clock
from gpuportal.core.web.pages import PageRequest, page_of, render_live
from scheduling.gpu_map.bookings import bookings_on_map
from scheduling.gpu_map.conditions import is_unobserved, nodes_needing_a_look
from scheduling.gpu_map.holds import outside_runs_at
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.rows import GpuSlot, NodeRow, slots_of
from scheduling.gpu_map.search import Search
from scheduling.live.regions import live
from scheduling.models import Node
from scheduling.selectors.occupancy import Occupancy, nodes_of, occupancy

from . import drawing
from .choices import MapChoices, in_address, query_for
from .pods import read_placed_rows
from .shades import COLOURINGS, Shade, colouring_by
from .tiles import tiles_of
from .use import uses_of

# Up to this many nodes each get a wide row. More become tiles, which shrink once for a very large pool.
MOST_WIDE_NODES = 25
MOST_ROOMY_GPUS = 2048
NODES_PER_PAGE = 256
# The values of `only` that are no shades. The second is followed by an id.
TROUBLE = "trouble"
BOOKING = "booking-"


@gzip_page
@live(shared=True)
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
    nodes = nodes_of(pool).select_related(None).select_related("drained_by")
    # A question about the pool is answered from all of it.
    is_question = search or choices["only"] or not moment.is_now
    page = None if is_question or choices["whole"] else _page_if_several(request, nodes)
    rows = read_placed_rows(page or nodes, moment, few=bool(page))
    context |= _drawn(pool, rows, moment, colour, search, choices["only"])
    context |= _totals_from_database(pool, moment) if page else _totals_from_rows(rows)
    context |= {
        "page": page,
        "moment": moment,
        "at_query": query_for(moment),
        "colour": colour,
        "search": search,
        "bookings": bookings_on_map(pool, moment),
        "earlier": in_address(moment.at - timedelta(hours=1)),
    }
    if moment.is_now:
        context["clusters"] = [(each, is_unobserved(each, moment)) for each in pool.clusters.order_by("name")]
    else:
        later = moment.at + timedelta(hours=1)
        context["later"] = in_address(later) if later <= clock.now() else None
        context["unplaced_gpus"] = _unplaced_gpus(pool, moment, context["occupancy"])
        context["has_pencilled"] = any(slot.is_pencilled for slot in slots_of(rows))
    return render_live(request, "scheduling/gpus.html", context)


def _page_if_several(request: PageRequest, nodes: QuerySet[Node]) -> Page[Node] | None:
    page = page_of(request, nodes, size=NODES_PER_PAGE)
    return page if page.has_other_pages() else None


def _drawn(
    pool: Pool, rows: Sequence[NodeRow], moment: Moment, colour: str, search: Search | None, only: str
) -> dict[str, Any]:
    uses = uses_of(_gpu_ids(rows), moment, sparklines=False) if colour == "use" else {}
    shade_of = drawing.shade_slots(rows, colouring_by(colour, pool), uses)
    wanted = _wanted(rows, shade_of, search, only)
    shown = rows if wanted is None else [row for row in rows if not wanted.isdisjoint(row.slots)]
    drawn: dict[str, Any] = {
        "legend": drawing.legend_of(shade_of),
        "phases": Counter(slot.hold.phase for slot in slots_of(rows) if slot.hold),
        "has_booked_runs": any(slot.hold and slot.hold.booking_id for slot in slots_of(rows)),
        "nodes_read": len(rows),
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
        "gpus_per_tile": max(len(row.slots) for row in shown),
        "is_dense": len(_gpu_ids(shown)) > MOST_ROOMY_GPUS,
    }


def _wanted(
    rows: Sequence[NodeRow], shade_of: Mapping[GpuSlot, Shade], search: Search | None, only: str
) -> set[GpuSlot] | None:
    """None if the reader wants all of them."""
    found = search.slots_in(rows) if search else None
    if not only:
        return found
    if only == TROUBLE:
        chosen = set(slots_of([row for row in rows if row.needs_a_look]))
    elif only.startswith(BOOKING):
        chosen = {slot for row in rows for slot in row.slots if _is_of_booking(row, slot, only)}
    else:
        chosen = {slot for slot, shade in shade_of.items() if shade.key == only}
    return chosen if found is None else chosen & found


def _is_of_booking(row: NodeRow, slot: GpuSlot, only: str) -> bool:
    """It is on one of the booking's nodes, or one of its runs had it."""
    ids = [slot.hold and slot.hold.booking_id, *(kept.booking.pk for kept in row.bookings)]
    return any(only == f"{BOOKING}{pk}" for pk in ids if pk)


def _gpu_ids(rows: Sequence[NodeRow]) -> list[int]:
    return [slot.gpu_id for slot in slots_of(rows)]


def _totals_from_database(pool: Pool, moment: Moment) -> dict[str, Any]:
    troubled = nodes_needing_a_look(pool.clusters.all(), moment)
    return {"occupancy": occupancy(pool), "nodes_in_trouble": troubled.count()}


def _totals_from_rows(rows: Sequence[NodeRow]) -> dict[str, Any]:
    return {"occupancy": _occupancy_of(rows), "nodes_in_trouble": sum(row.needs_a_look for row in rows)}


def _occupancy_of(rows: Sequence[NodeRow]) -> Occupancy:
    holds = [slot.hold for slot in slots_of(rows) if slot.hold]
    funded, outside = sum(hold.funded for hold in holds), sum(hold.is_outside for hold in holds)
    return Occupancy(
        installed=sum(len(row.slots) for row in rows),
        funded=funded,
        spare=len(holds) - funded - outside,
        outside=outside,
        free=sum(slot.state == "free" for row in rows if row.condition.takes_work for slot in row.slots),
        virtual=any(row.node.cluster.is_virtual for row in rows),
    )


def _unplaced_gpus(pool: Pool, moment: Moment, drawn: Occupancy) -> int:
    """Of outside work that the map has no room for, as when imported history names nodes that are gone."""
    recorded = outside_runs_at(moment).filter(cluster__pool=pool).aggregate(gpus=Sum("gpus", default=0))
    return max(0, recorded["gpus"] - drawn.outside)
