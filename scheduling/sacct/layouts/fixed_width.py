"""sacct's default layout: a header, a ruler of dashes, and cells that are padded or cut off to its widths."""

import re
from collections.abc import Collection, Iterator

from gpuportal.core.lib.tables import Row

from .columns import FREE_TEXT, TIMES, Line, column_name, positions

_RULER = re.compile(r"-+(?: +-+)*\s*")
_WHOLE_TIME = re.compile(r"\d{4}-\d\d-\d\d[T ]\d\d:\d\d:\d\d|\d{10}|Unknown|None")
# Its heading is wider than its column.
_CUT_HEADINGS = {"timelimitr": "timelimitraw"}


def is_ruler(line: str) -> bool:
    return bool(_RULER.fullmatch(line))


def rows(lines: Iterator[Line], file: str, columns: Collection[str]) -> Iterator[Row]:
    (header_line, header), (_, ruler) = next(lines), next(lines)
    spans = [dashes.span() for dashes in re.finditer("-+", ruler)]
    names = [column_name(header[start:end]) for start, end in spans]
    names = [_CUT_HEADINGS.get(name, name) for name in names]
    places = positions(names, columns, file, header_line)
    # sacct pads every row to its end, so a shorter line is broken in a cell, unless all were trimmed.
    is_padded = ruler.rstrip("\n").endswith(" ")
    free_spans = [span for span, name in zip(spans, names, strict=True) if name in FREE_TEXT and is_padded]

    for number, line in lines:
        if line == "\n" or line.rstrip() in (header.rstrip(), ruler.rstrip()):
            continue
        record = _bytes(line)
        while any(start < len(record) <= end for start, end in free_spans) and (more := next(lines, None)):
            record += _bytes(more[1])
        if not record.strip():
            continue
        texts = _cells(record.removesuffix(b"\n"), spans)
        cells = {column: texts[at] for column, at in places.items()}
        for column in cells.keys() & TIMES:
            # A time is cut off without the "+" that marks other cells.
            start, end = spans[places[column]]
            if len(cells[column]) >= end - start and not _WHOLE_TIME.fullmatch(cells[column]):
                cells[column] += "+"
        yield Row(file, number, " ", cells)


def _bytes(line: str) -> bytes:
    """sacct counts widths in bytes."""
    return line.encode(errors="surrogateescape")


def _cells(record: bytes, spans: list[tuple[int, int]]) -> list[str]:
    cells, shift = [], 0
    for start, end in spans:
        start += shift
        # A number that is too wide is printed whole, and moves the rest of its row.
        while record[end + shift : end + shift + 1] not in (b" ", b""):
            shift += 1
        cells.append(record[start : end + shift].decode(errors="surrogateescape").strip())
    return cells
