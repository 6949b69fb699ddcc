"""The rows of a file from sacct, however it is laid out, one at a time. Needs no Django."""

import io
import json
from collections.abc import Collection, Iterator
from itertools import chain, islice
from pathlib import Path
from typing import TextIO

from gpuportal import limits
from gpuportal.core.lib import workbooks
from gpuportal.core.lib.tables import HEADER_WITHIN_LINES, InputError, Row, check_size, read_sheet

from . import delimited, fixed_width, json_output
from .columns import LONGEST_ROW, NEEDED, Line, unreadable


def read_rows(path: Path, name: str, columns: Collection[str]) -> Iterator[Row]:
    """Each row has those of `columns` that the file has. Errors call the file `name`."""
    most_megabytes = limits.SACCT_BYTES // limits.MIB
    check_size(path.stat().st_size, name, most_megabytes)
    with path.open("rb") as file:
        start = file.peek(4)[:4]
        if start == workbooks.SIGNATURE:
            sheet = read_sheet(file, name, NEEDED, most_megabytes=limits.WORKBOOK_BYTES // limits.MIB)
            text: TextIO = io.StringIO(sheet, newline=None)
        else:
            # sacct prints people's text in whatever bytes they typed, so one file can mix encodings.
            # Such bytes are kept as they are, since most are in columns that are never read.
            text = io.TextIOWrapper(file, json.detect_encoding(start), errors="surrogateescape")
        with text:
            try:
                for count, row in enumerate(_rows(text, name, columns), start=1):
                    if count > limits.SACCT_ROWS:
                        raise row.error(f"it has more than the limit of {limits.SACCT_ROWS:,} rows.")
                    yield row
            except UnicodeDecodeError:
                raise unreadable(name, "this is not text.") from None


def _rows(text: TextIO, name: str, columns: Collection[str]) -> Iterator[Row]:
    is_json = text.read(1000).lstrip().startswith("{")
    text.seek(0)
    if is_json:
        return json_output.rows(text, name)
    lines = _lines(text, name)
    first = list(islice(lines, HEADER_WITHIN_LINES))
    for at, (_, line) in enumerate(first[1:]):
        if fixed_width.is_ruler(line) and "|" not in first[at][1] and len(line.split()) > 1:
            return fixed_width.rows(chain(first[at:], lines), name, columns)
    return delimited.rows(chain(first, lines), name, columns)


def _lines(text: TextIO, name: str) -> Iterator[Line]:
    for number, line in enumerate(iter(lambda: text.readline(LONGEST_ROW), ""), start=1):
        if len(line) == LONGEST_ROW:
            raise InputError(name, f"it is longer than the limit of {LONGEST_ROW:,} characters.", number)
        yield number, line.removeprefix("\ufeff")  # files that were joined each bring their own mark
