"""The table as a file for a spreadsheet, out and in."""

import sys
import unicodedata
from collections.abc import Iterator
from contextlib import suppress
from typing import BinaryIO

from gpuportal import limits
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.lib.tables import InputError, Row, quoted, read_sheet, read_table
from gpuportal.core.web.exports import without_apostrophes

from .table import DECIMALS, Table
from .table import Row as TableRow

COLUMNS = ["account", "weight"]
# The weight that a row would have if none were given. It tells the import which rows were left alone.
PREFILLED = "in_proportion"
HEADER = [*COLUMNS, "weight_now", "gpu_hours_lapsing", PREFILLED]
MOST_ERRORS = 50


def rows_of(table: Table) -> Iterator[list[object]]:
    for row in table.rows:
        weights = (round(weight, DECIMALS) for weight in (row.weight, row.weight_now))
        yield [row.account.path, *weights, round(row.lapsing / HOUR), round(row.in_proportion, DECIMALS)]


def read_weights(file: BinaryIO, name: str, table: Table) -> tuple[dict[int, float], list[str]]:
    """Return weights by account, and what is wrong with each row. An empty weight keeps its proportion."""
    accounts = {_plain(row.account.path): row.account for row in table.rows}
    by_account = {row.account.pk: row for row in table.rows}
    weights: dict[int, float] = {}
    untouched: set[int] = set()
    lines: dict[int, int] = {}
    errors: list[str] = []
    try:
        text = read_sheet(file, name, COLUMNS, most_megabytes=limits.SHEET_BYTES // limits.MIB)
        for row in read_table(text, name, COLUMNS, optional=[PREFILLED], most_rows=limits.SHEET_ROWS):
            try:
                path = row.cells["account"]
                account = accounts.get(_plain(path)) or accounts.get(_plain(without_apostrophes(path)))
                if account is None:
                    raise row.error(f"{table.account} has no account {quoted(path)}. Give its whole path.")
                if lines.setdefault(account.pk, row.line) != row.line:
                    raise row.error(f"{account} is also on line {lines[account.pk]}.")
                if row.has("weight"):
                    # To as many decimals as the page's fields keep, from which it is then applied.
                    weights[account.pk] = round(float(row.number("weight", least=0, most=table.pool.gpus)), 4)
                    if _is_untouched(row, weights[account.pk], by_account[account.pk]):
                        untouched.add(account.pk)
            except InputError as error:
                errors.append(str(error))
            if len(errors) == MOST_ERRORS:
                break
    except InputError as error:
        errors.append(str(error))
    if not lines and not errors:
        errors.append(f"{name}: it has a header, but no rows.")
    return _without_followers(weights, untouched, table), errors


def _is_untouched(row: Row, weight: float, shown: TableRow) -> bool:
    if row.has(PREFILLED):
        with suppress(InputError):
            return weight == float(row.number(PREFILLED, least=0, most=sys.maxsize))
    return not shown.may_change and round(weight, DECIMALS) == round(shown.weight, DECIMALS)


def _without_followers(weights: dict[int, float], untouched: set[int], table: Table) -> dict[int, float]:
    """Rows that were left alone follow their parent, unless a sibling was changed: then all stay."""
    parents = {row.account.pk: row.account.parent_id for row in table.rows}
    edited = {table.account.pk, *(parents[pk] for pk in weights.keys() - untouched)}
    as_written = {row.account.pk for row in table.rows if row.may_change and row.account.parent_id in edited}
    return {pk: weight for pk, weight in weights.items() if pk in as_written or pk not in untouched}


def _plain(path: str) -> str:
    """A Mac may save "é" as two characters."""
    return unicodedata.normalize("NFC", path).casefold()
