"""Whole tables, sent as they are read: CSV files for spreadsheets, and JSON lists."""

import csv
import io
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime
from itertools import chain, islice
from typing import TypeVar

from django.db.models import Model
from django.http import StreamingHttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

Item = TypeVar("Item")

# How many rows are in memory at a time.
BATCH = 500

# A spreadsheet would run a cell that starts like a formula. One that expects semicolons between cells does
# not see our quotes, so for it a cell also starts after each semicolon and line break.
_CELL_START = r"(?:^|(?<=[;\r\n]))"
_FORMULA = r"""(?=[ \t"]*[=+@-])"""


def csv_response(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> StreamingHttpResponse:
    """`rows` is read after the view has returned, so refuse what must be refused before."""
    response = StreamingHttpResponse(_csv_text(header, rows), content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.csv") or ""
    return response


def json_list_response(items: Iterable[object]) -> StreamingHttpResponse:
    pieces = (
        ("," if number else "") + json.dumps(batch)[1:-1] for number, batch in enumerate(batches(items))
    )
    return StreamingHttpResponse(chain("[", pieces, "]"), content_type="application/json")


def batches(items: Iterable[Item]) -> Iterator[list[Item]]:
    rest = iter(items)
    while batch := list(islice(rest, BATCH)):
        yield batch


def without_apostrophes(cell: str) -> str:
    """Undo what keeps an exported cell from being a formula."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", "", cell)


def _csv_text(header: Sequence[str], rows: Iterable[Sequence[object]]) -> Iterator[str]:
    yield "\ufeff"  # tells Excel that this is UTF-8
    for batch in batches(chain([header], ([_cell(value) for value in row] for row in rows))):
        csv.writer(text := io.StringIO()).writerows(batch)
        yield text.getvalue()


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return timezone.localtime(value).isoformat()
    if isinstance(value, str | Model):
        return re.sub(_CELL_START + _FORMULA, "'", str(value))
    return value
