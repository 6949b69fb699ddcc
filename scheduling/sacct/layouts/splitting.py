"""Splits a row at its separators, where sacct has also printed them inside cells, without quotes.

"7|lr|sweep|bob|2026-03-17T09:00:00" has one too many for JobID|JobName|User|Start. Only JobName can hold it,
since each other column has a known shape. A row is read if just one split gives every column its shape.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from .columns import FREE_TEXT, IDS, TIMES

MOST_SURPLUS = 2000

TIME = re.compile(r"\d{9,14}(?:[.,]0+)?|[\w ,./+-]{6,30}\d:\d\d[\w :.,+-]{0,20}")
RESOURCE = re.compile(r"(?:billing|cpu|mem|node|energy|vmem|pages|\w+/[\w:.-]+)=[^\s=,|]*", re.IGNORECASE)
_ANY_TIME = re.compile(rf"{TIME.pattern}|unknown|none|", re.IGNORECASE)
_LENGTH = re.compile(r"[\d:.+-]*|UNLIMITED|Partition_Limit|INVALID", re.IGNORECASE)
_WORD = re.compile(r"[^\s=|]*")
_SHAPES = {
    **dict.fromkeys([*TIMES, "eligible"], _ANY_TIME),
    **dict.fromkeys(["elapsed", "suspended", "timelimit", "elapsedraw", "timelimitraw"], _LENGTH),
    **dict.fromkeys(["user", "account", "partition", "cluster"], _WORD),
    **dict.fromkeys(["alloctres", "reqtres"], re.compile(r"(?:[\w/:.-]+=[^\s=,|]*(?:,|$))*")),
    **dict.fromkeys(IDS, re.compile(r"\d[\w.,+:%\[\]-]*")),
    **dict.fromkeys(["alloccpus", "allocnodes", "ncpus", "nnodes", "uid", "gid"], re.compile(r"[\d.]*K?")),
    "exitcode": re.compile(r"[\d:]*"),
    "state": re.compile(r"[A-Z_]*(?: by \d+)?"),
    "nodelist": re.compile(r"(?:[\w.,-]|\[[\d,-]+\])*|None assigned|\(unknown\)"),
}
_ONE_LINE = re.compile(r".*")
# Columns that hold a list, or words, and what each piece is like if --delimiter was a comma or a space.
_PIECES = {
    **dict.fromkeys(["alloctres", "reqtres"], RESOURCE),
    **dict.fromkeys(IDS, re.compile(r"\d+_\[[\d:-]+|[\d:%-]+\]?")),
    "nodelist": re.compile(r"[\w.\[\]-]+"),
    "state": re.compile(r"CANCELLED|by|\d+"),
    "flags": re.compile(r"[A-Z][a-z]\w+"),
    "partition": re.compile(r"[\w.-]+"),
}


@dataclass(frozen=True, slots=True)
class _Column:
    name: str
    is_free_text: bool
    is_wanted: bool
    shape: re.Pattern[str]
    piece: re.Pattern[str] | None


class Splitter:
    def __init__(self, names: Sequence[str], wanted: Sequence[int], separator: str) -> None:
        self._separator = separator
        self._wanted = sorted(wanted)
        self._columns = []
        last_named = max(at for at, name in enumerate(names) if name)
        for at, name in enumerate(names):
            # `sacct --parsable` ends each line with a separator, which makes a last, empty column.
            shape = _SHAPES.get(name, _ONE_LINE) if at <= last_named else re.compile("")
            piece = _PIECES.get(name, RESOURCE if name.startswith("tres") else None)
            # Only a waiting job has several partitions. After free text, that would make other rows unclear.
            if separator not in ", " or (name == "partition" and FREE_TEXT.intersection(names[:at])):
                piece = None
            self._columns.append(_Column(name, name in FREE_TEXT, at in wanted, shape, piece))

    def can_begin(self, parts: Sequence[str]) -> bool:
        """Whether these can be the start of a row that goes on in the next line."""
        for column, part in zip(self._columns, parts, strict=False):
            if column.is_free_text or column.piece:
                return True
            if not column.shape.fullmatch(part.strip('"')):
                return False
        return False

    def readings(
        self, parts: Sequence[str], is_likely: Callable[[str, str], bool] = lambda name, cell: True
    ) -> set[tuple[str, ...]]:
        """The wanted cells, in the header's order, for up to two ways to split the row."""
        surplus = len(parts) - len(self._columns)
        if surplus == 0:
            pairs = zip(self._columns, parts, strict=True)
            fits = all(column.is_free_text or column.shape.fullmatch(part.strip()) for column, part in pairs)
            return {tuple(parts[at].strip() for at in self._wanted)} if fits else set()
        if not 0 < surplus <= MOST_SURPLUS:
            return set()

        # The readings so far, by how many of the surplus separators they have used.
        found: dict[int, set[tuple[str, ...]]] = {0: {()}}
        for at, column in enumerate(self._columns):
            before, found = found, {}
            if column.is_free_text:
                so_far: set[tuple[str, ...]] = set()
                for used in range(min(before), surplus + 1):
                    so_far = found[used] = _two_of(so_far | before.get(used, set()))
                continue
            for used, readings in before.items():
                for more, cell in self._cells(at, parts, at + used, surplus - used):
                    if column.is_wanted and not is_likely(column.name, cell):
                        continue
                    longer = {(*each, cell) for each in readings} if column.is_wanted else readings
                    found[used + more] = _two_of(found.get(used + more, set()) | longer)
            if not found:
                return set()
        return found.get(surplus, set())

    def _cells(self, at: int, parts: Sequence[str], first: int, most: int) -> list[tuple[int, str]]:
        """What the column's cell can be, each with the number of separators in it."""
        column = self._columns[at]
        cells = [each for each in self._joined(column, parts, first, most) if column.shape.fullmatch(each[1])]
        if column.piece is RESOURCE and at and self._columns[at - 1].is_free_text:
            return [] if RESOURCE.fullmatch(parts[first - 1]) else cells[-1:]
        # Free text beside it gets no piece of a list of resources, or of "CANCELLED by 0".
        return cells[-1:] if column.piece is RESOURCE or column.name == "state" else cells

    def _joined(
        self, column: _Column, parts: Sequence[str], first: int, most: int
    ) -> Iterator[tuple[int, str]]:
        yield 0, (cell := parts[first].strip())
        if not (column.piece and column.piece.fullmatch(cell)):
            return
        names = {cell.partition("=")[0]}
        for more in range(1, most + 1):
            piece = parts[first + more].strip()
            # No list names a thing twice. That is where AllocTRES ends, if ReqTRES follows it.
            if not column.piece.fullmatch(piece) or (name := piece.partition("=")[0]) in names:
                return
            if "=" in piece:
                names.add(name)
            yield more, (cell := cell + self._separator + piece)


def _two_of(readings: set[tuple[str, ...]]) -> set[tuple[str, ...]]:
    return readings if len(readings) <= 2 else set(sorted(readings)[:2])
