"""CSV files for spreadsheets."""

import csv
import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from django.db.models import Model
from django.http import HttpResponse
from django.utils import timezone
from django.utils.http import content_disposition_header

# A spreadsheet would run a cell that starts like a formula. One that expects semicolons between cells does
# not see our quotes, so for it a cell also starts after each semicolon and line break.
_CELL_START = r"(?:^|(?<=[;\r\n]))"
_FORMULA = r"""(?=[ \t"]*[=+@-])"""


def csv_response(name: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> HttpResponse:
    response = HttpResponse(content_type="text/csv; charset=utf-8")
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.csv") or ""
    response.write("\ufeff")  # tells Excel that this is UTF-8
    writer = csv.writer(response)
    writer.writerow(header)
    writer.writerows([_cell(value) for value in row] for row in rows)
    return response


def without_apostrophes(cell: str) -> str:
    """Undo what keeps an exported cell from being a formula."""
    return re.sub(f"{_CELL_START}'{_FORMULA}", "", cell)


def _cell(value: object) -> object:
    if isinstance(value, datetime):
        return timezone.localtime(value).isoformat()
    if isinstance(value, str | Model):
        return re.sub(_CELL_START + _FORMULA, "'", str(value))
    return value
