"""The table as a CSV file, out and in."""

import unicodedata
from collections.abc import Iterator
from typing import BinaryIO

from gpuportal import limits
from gpuportal.core.durations import HOUR
from gpuportal.core.exports import without_apostrophes
from gpuportal.tables import InputError, quoted, read_table, read_text

from .table import DECIMALS, Table

HEADER = ["account", "weight", "weight_now", "gpu_hours_lapsing"]
MOST_ERRORS = 50


def rows_of(table: Table) -> Iterator[list[object]]:
    for row in table.rows:
        weights = (round(weight, DECIMALS) for weight in (row.weight, row.weight_now))
        yield [row.account.path, *weights, round(row.lapsing / HOUR)]


def read_weights(file: BinaryIO, name: str, table: Table) -> tuple[dict[int, float], list[str]]:
    """Return weights by account, and what is wrong with each row. An empty weight keeps its proportion."""
    accounts = {_plain(row.account.path): row.account for row in table.rows}
    weights: dict[int, float] = {}
    lines: dict[int, int] = {}
    errors: list[str] = []
    try:
        text = read_text(file, name, most_megabytes=limits.SHEET_BYTES // limits.MIB)
        for row in read_table(text, name, ["account", "weight"], most_rows=limits.SHEET_ROWS):
            try:
                path = row.cells["account"]
                account = accounts.get(_plain(path)) or accounts.get(_plain(without_apostrophes(path)))
                if account is None:
                    raise row.error(f"{table.account} has no account {quoted(path)}. Give its whole path.")
                if lines.setdefault(account.pk, row.line) != row.line:
                    raise row.error(f"{account} is also on line {lines[account.pk]}.")
                if row.has("weight"):
                    weights[account.pk] = float(row.number("weight", least=0, most=table.pool.gpus))
            except InputError as error:
                errors.append(str(error))
            if len(errors) == MOST_ERRORS:
                break
    except InputError as error:
        errors.append(str(error))
    if not lines and not errors:
        errors.append(f"{name}: it has a header, but no rows.")
    return weights, errors


def _plain(path: str) -> str:
    """A Mac may save "é" as two characters."""
    return unicodedata.normalize("NFC", path).casefold()
