"""Turns the sheets of an .xlsx workbook into CSV text, for `tables` to read. Needs no Django."""

import csv
import io
import warnings
import zipfile
from contextlib import closing
from datetime import datetime, timedelta
from typing import Any

from gpuportal import limits

SIGNATURE = b"PK\x03\x04"
MOST_SHEETS = 10
MOST_ROWS = 20_000
MOST_COLUMNS = 128
LONGEST_CELL = 32_767  # as in Excel


class WorkbookError(ValueError):
    pass


def sheets_as_csv(content: bytes) -> list[str]:
    """The sheet that was open comes first. A line has its row's number, and a formula gives its result."""
    import openpyxl  # takes a fifth of a second

    try:
        _check_unpacked_size(content)
        # openpyxl warns of the styles and extensions that it leaves out.
        with (
            warnings.catch_warnings(action="ignore"),
            closing(openpyxl.load_workbook(io.BytesIO(content), read_only=True, data_only=True)) as book,
        ):
            sheets = sorted(book.worksheets, key=lambda sheet: sheet is not book.active)
            return [_as_csv(sheet) for sheet in sheets[:MOST_SHEETS]]
    except WorkbookError:
        raise
    except Exception as error:  # openpyxl has no error of its own for a damaged file
        raise WorkbookError("this is not an .xlsx workbook that can be read. Save it as CSV.") from error


def _check_unpacked_size(content: bytes) -> None:
    """A small archive can stand for gigabytes, and each XML tag costs far more memory than its text."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:
        parts = archive.infolist()
        if any(part.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED) for part in parts):
            raise zipfile.BadZipFile  # zipfile unpacks the other methods without a bound
        if sum(part.file_size for part in parts) > limits.WORKBOOK_BYTES:
            raise _too_large()
        tags = 0
        for part in parts:
            # In pieces, and to the end, so that a part which is larger than it says fails its checksum here.
            with archive.open(part) as file:
                while piece := file.read(limits.MIB):
                    tags += piece.count(b"<")
    if tags > limits.WORKBOOK_TAGS:
        raise WorkbookError(
            f"it has more than the limit of {limits.WORKBOOK_TAGS:,} XML tags. Save it as CSV."
        )


def _too_large() -> WorkbookError:
    most = limits.format_bytes(limits.WORKBOOK_BYTES)
    return WorkbookError(f"unpacked, it is larger than the limit of {most}. Save it as CSV.")


def _as_csv(sheet: Any) -> str:
    writer = csv.writer(text := io.StringIO())
    sheet.reset_dimensions()  # the size that a sheet states is often wrong
    for number, row in enumerate(sheet.iter_rows(max_col=MOST_COLUMNS, values_only=True), start=1):
        if number > MOST_ROWS:
            raise WorkbookError(f"a sheet goes on past row {MOST_ROWS:,}. Save it as CSV.")
        cells = list(map(_text_of, row)) if row.count(None) < len(row) else []
        while cells and not cells[-1]:
            cells.pop()
        writer.writerow(cells)
        # One long text can be shared by any number of cells.
        if text.tell() > limits.WORKBOOK_BYTES:
            raise _too_large()
    return text.getvalue()


def _text_of(value: object) -> str:
    if isinstance(value, datetime):
        return (value + timedelta(seconds=0.5)).isoformat(timespec="seconds")
    if isinstance(value, timedelta):
        minutes, seconds = divmod(round(value.total_seconds()), 60)
        return f"{minutes // 60}:{minutes % 60:02}:{seconds:02}"
    return "" if value is None else " ".join(str(value)[:LONGEST_CELL].splitlines())
