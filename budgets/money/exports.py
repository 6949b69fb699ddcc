"""A monthly statement as a file. The CSV has only the lines, so that any column of it can be summed."""

from collections.abc import Iterable, Iterator, Sequence

from django.http import HttpResponseBase
from django.utils.text import slugify

from gpuportal.core.web.exports import csv_response
from gpuportal.core.web.xlsx_export import xlsx_response

from .amounts import as_gpu_hours
from .monthly_statements import MonthlyStatement, Subtotal

COLUMNS = ["month", "state", "kind", "used_in", "account", "allocation", "pool", "funding_code"]
COLUMNS += ["gpu_seconds", "gpu_hours", "per_gpu_hour", "amount", "currency"]


def exported(statement: MonthlyStatement, file_format: str) -> HttpResponseBase:
    parts = ["statement", f"{statement.month:%Y-%m}", statement.account_name.replace("/", " ")]
    if statement.funding_code is not None:
        parts.append(statement.funding_code or "no code")
    name = slugify(" ".join(parts))[:150] + ("" if statement.closed_at else "-open")
    if file_format == "csv":
        return csv_response(name, COLUMNS, _lines(statement))
    sheets: dict[str, Sequence[Sequence[object]]] = {
        "Statement": _heading(statement),
        "Lines": [COLUMNS, *_lines(statement)],
        "By code": _subtotals("funding_code", statement.by_code),
        "By account": _subtotals("account", statement.by_account),
    }
    return xlsx_response(name, sheets)


def _lines(statement: MonthlyStatement) -> Iterator[list[object]]:
    for line in statement.lines:
        yield [
            *(f"{statement.month:%Y-%m}", "closed" if statement.closed_at else "open"),
            *("use" if line.used_in == statement.month else "correction", f"{line.used_in:%Y-%m}"),
            *(line.account_path, line.allocation_id, line.pool_name, line.funding_code),
            *(line.gpu_seconds, line.gpu_hours, line.price, line.amount.amount, line.currency),
        ]


def _heading(statement: MonthlyStatement) -> list[list[object]]:
    code = statement.funding_code
    return [
        ["Statement of", statement.account_name],
        ["Month", f"{statement.month:%B %Y}"],
        ["Funding code", "All" if code is None else code or "None"],
        ["State", "Closed" if statement.closed_at else "Open, so it may still change"],
        ["Time zone", statement.time_zone],
        ["GPU-hours", as_gpu_hours(statement.gpu_seconds)],
        *([f"Total in {total.currency}", total.amount] for total in statement.totals),
    ]


def _subtotals(heading: str, subtotals: Iterable[Subtotal]) -> list[list[object]]:
    rows: list[list[object]] = [[heading, "gpu_hours", "amount", "currency"]]
    for each in subtotals:
        first, *others = each.totals
        rows.append([each.name, as_gpu_hours(each.gpu_seconds), first.amount, first.currency])
        rows += [[each.name, None, total.amount, total.currency] for total in others]
    return rows
