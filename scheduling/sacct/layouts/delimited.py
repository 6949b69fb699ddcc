"""`sacct --parsable2`, `--parsable` and `--delimiter`, and the CSV that a spreadsheet makes of them."""

import csv
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from itertools import islice

from gpuportal.core.lib.tables import HEADER_WITHIN_LINES, SEPARATORS, Row, quoted

from .columns import FREE_TEXT, IDS, LONGEST_ROW, NEEDED, Line, column_name, lacking, positions, unreadable
from .splitting import RESOURCE, TIME, Splitter

# Of one job's text, such as a script that was given to `sbatch --wrap`.
MOST_LINES = 2000
MOST_BEGINNINGS = 20
MOST_NAMES = 20_000
_NAMES = ("user", "account", "partition", "cluster")


def rows(lines: Iterator[Line], file: str, columns: Collection[str]) -> Iterator[Row]:
    table = _find_header(lines, file, columns)
    for number, line in lines:
        # Files that were joined each have a header, and need not have the same columns.
        if "tres" in line.casefold() and not lacking(names := _names(line, table.separator)):
            yield from table.leftovers()
            table = _Table(file, number, names, table.separator, columns)
        else:
            yield from table.take(number, line)
    yield from table.leftovers()


def _find_header(lines: Iterator[Line], file: str, columns: Collection[str]) -> "_Table":
    candidates = []
    for number, line in islice(lines, HEADER_WITHIN_LINES):
        # What follows the first name is the separator, if --delimiter chose one.
        for separator in [*SEPARATORS, *re.findall(r"^\w+([^\w\n]+)", line)]:
            names = _names(line, separator)
            candidates.append((number, names, separator))
            if not lacking(names):
                return _Table(file, number, names, separator, columns)
    if not candidates:
        raise unreadable(file, "it is empty.")
    number, names, separator = min(candidates, key=lambda candidate: len(lacking(candidate[1])))
    if len(lacking(names)) == len(lacking([])):
        raise unreadable(file, "it has no header that names its columns, as after --noheader or --yaml.")
    return _Table(file, number, names, separator, columns)  # says which are lacking


def _names(line: str, separator: str) -> list[str]:
    return [column_name(part) for part in next(_splits(line.rstrip("\n"), separator))]


def _splits(text: str, separator: str) -> Iterator[list[str]]:
    """As a spreadsheet would mean it, if it has quotes, and then as sacct would."""
    if '"' in text and len(separator) == 1 and separator not in ' "':
        with suppress(csv.Error):
            yield next(csv.reader([text], delimiter=separator, skipinitialspace=True, strict=True))
    yield text.split(separator)


class _Table:
    """Gathers lines into rows. A line that is no row by itself waits, for a later one may complete it."""

    def __init__(
        self, file: str, line: int, names: list[str], separator: str, columns: Collection[str]
    ) -> None:
        places = positions(names, columns, file, line)
        self.separator = separator
        self._file, self._names = file, names
        self._places = dict(sorted(places.items(), key=lambda item: item[1]))
        self._splitter = Splitter(names, list(places.values()), separator)
        self._wanted_width = max(places.values()) + 1
        self._needed_width = max(places[name] for name in NEEDED if name != "alloctres") + 1
        # Text before the first wanted column or after the last can leave lines that no row needs.
        outer = [*names[: min(places.values())], *names[self._wanted_width :]]
        self._has_outer_text = not FREE_TEXT.isdisjoint(outer)
        self._may_end_with_script = bool(FREE_TEXT.intersection(names[self._wanted_width :]) - {"workdir"})
        self._waiting: list[Line] = []
        self._waiting_length = 0
        self._beginnings: list[int] = []
        self._names_seen: set[tuple[str, str]] = set()

    def take(self, number: int, line: str) -> Iterator[Row]:
        if not self._waiting and self._is_empty(line):
            return
        if not line.endswith("\n") and self._is_cut_short(line):
            raise unreadable(self._file, "the file ends in the middle of this row.", number)
        if found := self._rows_ending_with(number, line):
            # Unless a script can end the row above, a line that no row needs is the start of this one.
            found = found if self._may_end_with_script else found[::-1]
            first, row = max(found, key=lambda each: len(self._names_seen & _names_in(each[1])))
            del self._waiting[first:]
            yield from self.leftovers()
            if len(self._names_seen) < MOST_NAMES:
                self._names_seen |= _names_in(row)
            yield row
            return
        if len(self._beginnings) < MOST_BEGINNINGS and self._splitter.can_begin(line.split(self.separator)):
            self._beginnings.append(len(self._waiting))
        self._waiting.append((number, line))
        self._waiting_length += len(line)
        if len(self._waiting) > MOST_LINES or self._waiting_length > LONGEST_ROW:
            yield from self.leftovers()

    def leftovers(self) -> Iterator[Row]:
        """A row with a cell of the wrong shape is passed on as it is, so that the error can name the cell."""
        waiting, self._waiting, self._beginnings, self._waiting_length = self._waiting, [], [], 0
        for number, line in waiting:
            parts = _trimmed([part.strip() for part in next(_splits(line.rstrip("\n"), self.separator))], 0)
            if not parts or (self._has_outer_text and not self._looks_like_row(parts)):
                continue
            if not self._needed_width <= len(parts) <= len(self._names):
                cause = f"{quoted(line.strip())} does not have the header's columns."
                raise unreadable(self._file, cause, number)
            parts += [""] * len(self._names)
            yield Row(
                self._file, number, self.separator, {name: parts[at] for name, at in self._places.items()}
            )

    def _rows_ending_with(self, number: int, line: str) -> list[tuple[int, Row]]:
        """Each with the waiting line at which it begins. The shortest is first."""
        found: list[tuple[int, Row]] = []
        for first in [len(self._waiting), *reversed(self._beginnings)]:
            # A damaged row is never taken for the text of a sound one.
            between = self._waiting[first : found[0][0]] if found else []
            if any(self._looks_like_row(text.split(self.separator)) for _, text in between):
                break
            lines = [*self._waiting[first:], (number, line)]
            row = self._row(lines[0][0], "".join(text for _, text in lines))
            if row and (not found or _differ_only_in_names(row, found[0][1])):
                found.append((first, row))
        return found

    def _row(self, number: int, text: str) -> Row | None:
        width = len(self._names)
        for parts in _splits(text.removesuffix("\n"), self.separator):
            if len(parts) < self._wanted_width:
                continue
            # A spreadsheet may drop the empty cells at a row's end, or add some.
            parts += [""] * (width - len(parts))
            readings = self._splitter.readings(parts) or self._splitter.readings(_trimmed(parts, width))
            if readings:
                cells = self._cells(self._likeliest(parts, number, readings))
                return Row(self._file, number, self.separator, cells)
        return None

    def _likeliest(self, parts: list[str], number: int, readings: set[tuple[str, ...]]) -> tuple[str, ...]:
        """There can be several where only names lie between two columns of free text."""
        if len(readings) == 1 or all(_is_never_counted(self._cells(each)) for each in readings):
            return min(readings)
        # An ended job has no empty cell, and is more likely to be of a known user than of a piece of text.
        for is_likely in (
            lambda name, cell: bool(cell),
            lambda name, cell: bool(cell) and (name not in _NAMES or (name, cell) in self._names_seen),
        ):
            if len(likely := self._splitter.readings(parts, is_likely)) == 1:
                return likely.pop()
        cause = f"a cell has {self.separator!r} in it, and the row can be split in more than one way."
        raise unreadable(self._file, cause, number)

    def _cells(self, reading: tuple[str, ...]) -> dict[str, str]:
        return dict(zip(self._places, reading, strict=True))

    def _is_empty(self, line: str) -> bool:
        return not line.strip(f'{self.separator}" \t\n')

    def _is_cut_short(self, last_line: str) -> bool:
        """Slurm's list of a job's resources begins with billing, and has the number of nodes near its end."""
        cell = last_line.rpartition(self.separator)[2]
        return self._names[-1] == "alloctres" and cell.startswith("billing=") and "node=" not in cell

    def _looks_like_row(self, parts: list[str]) -> bool:
        if self._names[0] in IDS and len(parts) > 2 and re.fullmatch(r"\d[\d_+]*", parts[0]):
            return True
        has_values = any(TIME.fullmatch(part) or RESOURCE.match(part) for part in parts)
        return has_values and len(parts) >= self._needed_width


def _names_in(row: Row) -> set[tuple[str, str]]:
    return {(name, row.cells[name]) for name in _NAMES if name in row.cells}


def _differ_only_in_names(row: Row, other: Row) -> bool:
    return all(name in _NAMES or cell == other.cells[name] for name, cell in row.cells.items())


def _is_never_counted(cells: dict[str, str]) -> bool:
    return cells["end"] == "Unknown" or any("." in cells.get(name, "") for name in IDS)


def _trimmed(parts: list[str], width: int) -> list[str]:
    """Without the empty cells at its end, beyond `width`."""
    while len(parts) > width and not parts[-1].strip():
        parts.pop()
    return parts
