"""Tables as an Excel workbook. Text stays text there, so no cell is a formula and 007 keeps its zeros."""

import io
import re
from collections.abc import Mapping, Sequence
from decimal import Decimal
from itertools import zip_longest
from typing import Any

from django.http import HttpResponse
from django.utils.http import content_disposition_header

CONTENT_TYPE = "application/vnd.openxmlformats-officedocument.spreadsheetml.sheet"
WIDEST_COLUMN = 60
_NOT_IN_XML = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1f\ufffe\uffff]")
# Excel reads _x0041_ as the character with that number.
_ESCAPE = re.compile("_(?=x[0-9A-Fa-f]{4}_)")


def xlsx_response(name: str, sheets: Mapping[str, Sequence[Sequence[object]]]) -> HttpResponse:
    """Each sheet's first row is its heading. A Decimal is shown with the decimals that it has."""
    import openpyxl  # takes a fifth of a second
    from openpyxl.utils import get_column_letter

    book = openpyxl.Workbook(write_only=True)
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        sheet.freeze_panes = "A2"
        for number, column in enumerate(zip_longest(*rows), start=1):
            width = max(len(str(value)) for value in column) + 4
            sheet.column_dimensions[get_column_letter(number)].width = min(width, WIDEST_COLUMN)
        for number, row in enumerate(rows):
            sheet.append([_cell(sheet, value, is_heading=not number) for value in row])
    book.save(file := io.BytesIO())
    response = HttpResponse(file.getvalue(), content_type=CONTENT_TYPE)
    response["Content-Disposition"] = content_disposition_header(True, f"{name}.xlsx") or ""
    return response


def _cell(sheet: Any, value: Any, *, is_heading: bool) -> Any:
    from openpyxl.cell import WriteOnlyCell
    from openpyxl.styles import Font

    if isinstance(value, str):
        cell = WriteOnlyCell(sheet, _ESCAPE.sub("_x005F_", _NOT_IN_XML.sub("\ufffd", value)))
        # openpyxl takes what starts with = for a formula. The format keeps it text after an edit, too.
        cell.data_type, cell.number_format = "s", "@"
    else:
        cell = WriteOnlyCell(sheet, value)
    if isinstance(value, Decimal):
        cell.number_format = f"#,##0.{'0' * -int(value.as_tuple().exponent)}".rstrip(".")
    if is_heading:
        cell.font = Font(bold=True)
    return cell
