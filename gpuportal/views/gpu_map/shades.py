"""The three ways to colour the map. Every shade has a mark too, so that colour is never needed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import chain, count
from string import ascii_lowercase
from zlib import crc32

from budgets.models import Account, Pool
from budgets.models.accounts import COLOURS
from gpuportal.core.lib.durations import format_duration
from metrics.telemetry.readings import IDLE_BELOW_PERCENT
from scheduling.gpu_map.holds import Hold

from .use import Use

COLOURINGS = {"account": "Account", "use": "Use", "time": "Time left"}


@dataclass(frozen=True, eq=False)
class Shade:
    # Names it in an address.
    key: str
    label: str
    mark: str
    style: str
    # Its place in the legend.
    order: int = 0


# The shade of a GPU that work holds.
Colouring = Callable[[Hold, Use], Shade]

OUTSIDE = Shade("outside", "Outside work", "~", "grey", 90)
BOOKED = Shade("booked", "Empty, and booked", "◇", "free booked", 91)
FREE = Shade("free", "Free", "", "free", 91)
CLOSED = Shade("closed", "Empty, and out of service", "–", "closed", 92)
FAULTY = Shade("faulty", "Faulty", "×", "faulty", 93)

IDLE = Shade("idle", f"Idle: under {IDLE_BELOW_PERCENT}%", "○", "level-0", 0)
# Each shade is for less than its limit.
USES = [
    (IDLE_BELOW_PERCENT, IDLE),
    (40, Shade("low", "Under 40%", "◔", "level-1", 1)),
    (75, Shade("middling", "Under 75%", "◑", "level-2", 2)),
    (float("inf"), Shade("high", "75% or more", "●", "level-4", 3)),
]
OLD_SAMPLE = Shade("old", "Last sample is old", "…", "grey old", 4)
NO_SAMPLE = Shade("unknown", "Use unknown", "?", "grey", 5)

NOTICE = Shade("notice", "Has its notice", "!", "level-0", 0)
PAST_SLICE = Shade("past", "Past its slice", "○", "level-0", 1)
SPARE = Shade("spare", "Spare: no slice", "S", "grey", 6)


def colouring_by(name: str, pool: Pool) -> Colouring:
    if name == "use":
        return by_use
    return by_time_left(pool) if name == "time" else ByAccount()


def by_use(hold: Hold | None, use: Use) -> Shade:
    if (percent := use.percent) is None:
        return OLD_SAMPLE if use.stale_for_s else NO_SAMPLE
    return next(shade for limit, shade in USES if percent < limit)


def by_time_left(pool: Pool) -> Colouring:
    """The steps follow the pool's longest slice. At 8 hours they are 15 minutes, 1 hour and 4 hours."""
    short, middling, long = (max(1, pool.settings.max_slice_s // part) for part in (32, 8, 2))
    steps = [
        (short, Shade("short", f"Up to {format_duration(short)}", "◔", "level-1", 2)),
        (middling, Shade("middling", f"Up to {format_duration(middling)}", "◑", "level-2", 3)),
        (long, Shade("long", f"Up to {format_duration(long)}", "◕", "level-3", 4)),
        (float("inf"), Shade("longest", f"Over {format_duration(long)}", "●", "level-4", 5)),
    ]
    without_time = {"outside": OUTSIDE, "stopping": NOTICE, "past_slice": PAST_SLICE, "spare": SPARE}

    def shade(hold: Hold, use: Use) -> Shade:
        return without_time.get(hold.phase) or next(each for most, each in steps if hold.slice_left_s <= most)

    return shade


class ByAccount:
    """By the account at the top of the tree, or by the engine's account for outside work that has none."""

    def __init__(self) -> None:
        self._marks: set[str] = set()
        # Oldest first, and whether or not they hold anything, so that each keeps its mark from day to day.
        tops = Account.objects.filter(parent__isnull=False, parent__parent=None).order_by("id")
        self._tops = {
            top.pk: Shade(f"account-{top.pk}", top.name, self._new_mark(top.name), f"series-{top.colour}")
            for top in tops
        }
        self._engines: dict[str, Shade] = {}

    def __call__(self, hold: Hold, use: Use) -> Shade:
        if hold.project:
            return self._tops.get(hold.project.lineage_ids[1], OUTSIDE)
        if not (name := hold.engine_account):
            return OUTSIDE
        if name not in self._engines:
            style = f"series-{crc32(name.encode()) % COLOURS}"
            self._engines[name] = Shade(f"engine-{name}", f"{name} (outside)", self._new_mark(name), style, 1)
        return self._engines[name]

    def _new_mark(self, name: str) -> str:
        """Its initial if that is free, and otherwise the initial with a later letter, or any other."""
        initial, *rest = [letter for letter in name if letter.isalnum()] or ["#"]
        endings: Iterable[str] = chain([""], rest, ascii_lowercase, map(str, count(2)))
        mark = next(
            mark for ending in endings if (mark := initial.upper() + ending.lower()) not in self._marks
        )
        self._marks.add(mark)
        return mark
