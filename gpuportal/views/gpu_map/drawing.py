"""Turning rows into what the templates draw: blocks of neighbouring GPUs, and a legend."""

from collections import Counter
from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import groupby

from scheduling.gpu_map.holds import Hold
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.rows import GpuSlot, NodeRow, slots_of
from scheduling.models import Node

from . import shades
from .pods import read_placed_rows
from .shades import Colouring, Shade
from .use import UNKNOWN, Use, uses_of


@dataclass(slots=True)
class Spot:
    """One GPU as it is drawn."""

    slot: GpuSlot
    shade: Shade
    use: Use
    # It is not what the reader is looking for, but shares a node with something that is.
    is_dim: bool


@dataclass(slots=True)
class Block:
    """Neighbouring GPUs of a node that are in the same hands."""

    spots: list[Spot]

    @property
    def hold(self) -> Hold | None:
        return self.spots[0].slot.hold

    @property
    def state(self) -> str:
        return self.spots[0].slot.state

    @property
    def kept_for(self) -> int | None:
        return self.spots[0].slot.kept_for

    @property
    def is_pencilled(self) -> bool:
        return self.spots[0].slot.is_pencilled

    @property
    def shade(self) -> Shade | None:
        """None if its GPUs differ."""
        first = self.spots[0].shade
        return first if all(spot.shade is first for spot in self.spots) else None

    @property
    def indices(self) -> str:
        first, last = self.spots[0].slot.index, self.spots[-1].slot.index
        return str(first) if first == last else f"{first}–{last}"

    @property
    def style(self) -> str:
        shade, hold = self.shade, self.hold
        style = f"{shade.style if shade else 'grey'} {hold.phase if hold else ''}".rstrip()
        style += " booked" if hold and hold.booking_id else ""
        return f"{style} dim" if self.spots[0].is_dim else style


@dataclass(slots=True)
class DrawnNode:
    row: NodeRow
    blocks: list[Block]


def shade_slots(
    rows: Iterable[NodeRow], colouring: Colouring, uses: Mapping[int, Use]
) -> dict[GpuSlot, Shade]:
    shade_of = {}
    for row in rows:
        for slot in row.slots:
            # A stand-in's samples may be those of other work.
            use = UNKNOWN if slot.is_pencilled else uses.get(slot.gpu_id, UNKNOWN)
            if slot.is_faulty:
                shade_of[slot] = shades.FAULTY
            elif slot.hold:
                shade_of[slot] = colouring(slot.hold, use)
            elif colouring is shades.by_use and use.percent and shades.by_use(None, use) is not shades.IDLE:
                shade_of[slot] = shades.by_use(None, use)
            elif slot.kept_for:
                shade_of[slot] = shades.BOOKED
            else:
                shade_of[slot] = shades.FREE if row.condition.takes_work else shades.CLOSED
    return shade_of


def legend_of(shade_of: Mapping[GpuSlot, Shade]) -> list[tuple[Shade, int]]:
    """Each shade that is on the map, with its number of GPUs."""
    return sorted(Counter(shade_of.values()).items(), key=lambda entry: (entry[0].order, entry[0].label))


def draw(
    rows: Sequence[NodeRow],
    shade_of: Mapping[GpuSlot, Shade],
    uses: Mapping[int, Use],
    *,
    wanted: Container[GpuSlot] | None = None,
    one_shade_each: bool = False,
) -> list[DrawnNode]:
    """A small block has no room to show each GPU, so with `one_shade_each` a change of shade ends it."""

    def spot_of(slot: GpuSlot) -> Spot:
        is_dim = wanted is not None and slot not in wanted
        return Spot(slot, shade_of[slot], uses.get(slot.gpu_id, UNKNOWN), is_dim)

    def hands(spot: Spot) -> tuple[object, ...]:
        return (
            spot.slot.hold,
            spot.slot.kept_for,
            spot.slot.is_faulty,
            spot.is_dim,
            one_shade_each and spot.shade,
        )

    return [
        DrawnNode(row, [Block(list(same)) for _, same in groupby(map(spot_of, row.slots), hands)])
        for row in rows
    ]


def draw_in_full(rows: Sequence[NodeRow], moment: Moment) -> list[DrawnNode]:
    """A few nodes, by account and with their sparklines."""
    uses = uses_of([slot.gpu_id for slot in slots_of(rows)], moment, sparklines=True)
    return draw(rows, shade_slots(rows, shades.ByAccount(), uses), uses)


def draw_now(nodes: Iterable[Node]) -> list[DrawnNode]:
    moment = Moment.of()
    rows = read_placed_rows(nodes, moment, few=True)
    return draw_in_full(rows, moment) if rows else []
