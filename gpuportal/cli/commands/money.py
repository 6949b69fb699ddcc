"""`gpuportal prices`, `funding-code` and `statement`"""

from argparse import Namespace
from pathlib import Path
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.options import add_command, add_pool, add_project, check_names, number
from gpuportal.cli.output import print_json, print_table, say, show
from gpuportal.client import MonthlyStatement, Portal, StatementLine
from gpuportal.client.connection import Json, given
from gpuportal.client.terms import pool_names, project_to_use
from gpuportal.core.lib.amounts import format_gpu_hours, without_commas
from gpuportal.core.lib.durations import HOUR


def add_to(subparsers: Any) -> None:
    example = "  gpuportal prices --pool h100 --set 2.50 --currency EUR --first-day 2027-03-01"
    parser = add_command(subparsers, "prices", prices, example=example)
    add_pool(parser, "only of this pool")
    change = parser.add_mutually_exclusive_group()
    change.add_argument("--set", metavar="PRICE", help="of a GPU-hour, from --first-day")
    change.add_argument("--remove", action="store_true", help="the price that begins on --first-day")
    parser.add_argument("--first-day", metavar="YYYY-MM-DD", help="today by default")
    parser.add_argument("--currency", help="with the first price. Alone, it changes the lab's currency")

    example = "  gpuportal funding-code --project vision/depth ERC-2027-014"
    parser = add_command(subparsers, "funding-code", funding_code, example=example)
    parser.add_argument(
        "code", nargs="?", metavar="CODE", help="bill its use to this one, or to none with ''"
    )
    add_project(parser)
    add_pool(parser, "if the project has allocations in several")
    parser.add_argument("--allocation", type=number, metavar="N", help="its number, instead of a project")
    parser.add_argument(
        "--first-day", metavar="YYYY-MM-DD", help="today by default, or all open days for a first code"
    )

    example = "  gpuportal statement 2027-03 --account vision --output march.xlsx"
    parser = add_command(subparsers, "statement", statement, example=example)
    parser.add_argument("month", nargs="?", metavar="YYYY-MM", help="this month by default")
    parser.add_argument("--account", metavar="PATH", help="by default, your highest")
    parser.add_argument("--code", help="only this funding code, or with '' the use that has none")
    parser.add_argument("-o", "--output", type=Path, metavar="FILE", help="write a .csv or .xlsx file")
    parser.add_argument("--close", action="store_true", help="close the month first, for every account")


def prices(options: Namespace) -> None:
    """Show what a GPU-hour costs. Administrators can set it."""
    if options.remove and not options.first_day:
        raise WrongCommandLine("Say which price with --first-day.")
    if options.first_day and options.set is None and not options.remove:
        raise WrongCommandLine("--first-day goes with --set or --remove.")
    portal = connect()
    if options.set is not None:
        portal.post("prices/", _typed_price(options) | {"pool": _one_pool(portal, options.pool)})
    elif options.remove:
        _remove_price(portal, _one_pool(portal, options.pool), options.first_day)
    elif options.currency:
        portal.patch("currency/", {"currency": options.currency})

    found = portal.prices(pool=options.pool)
    if not found:
        check_names(portal, pool=options.pool)
    if options.json:
        print_json([each.raw for each in found])
    elif found:
        rows = [[each.pool, each.first_day, f"{each.currency} {each.per_gpu_hour:,}"] for each in found]
        print_table(["POOL", "FROM", "A GPU-HOUR"], rows, numbers=["A GPU-HOUR"])
    else:
        say("No price is set.")


def funding_code(options: Namespace) -> None:
    """Show or set what an allocation's use is billed to."""
    if options.first_day and options.code is None:
        raise WrongCommandLine("--first-day goes with a code.")
    if options.allocation is not None and (options.project or options.pool):
        raise WrongCommandLine("Give an allocation or a project, not both.")
    portal = connect()
    allocation = _allocation(portal, options)
    route = f"allocations/{allocation['id']}/funding-codes/"
    change = given({"code": options.code, "first_day": options.first_day})
    codes = portal.post(route, change) if change else portal.get(route)
    if options.json:
        print_json(codes)
        return
    show(_describe(allocation) + (":" if codes else ", has no funding code."))
    for each in codes:
        show(f"  {each['code'] or 'None'}, from {each['first_day'] or 'its start'}")


def statement(options: Namespace) -> None:
    """Show or export an account's monthly statement."""
    if options.close and not options.month:
        raise WrongCommandLine("Name the month to close. That cannot be undone.")
    portal, which = connect(), {"account": options.account, "code": options.code}
    if options.close:
        portal.close_month(options.month)
        say(f"Closed {options.month}.")
    if options.output:
        try:
            portal.export_statement(options.output, options.month, **which)
        except OSError as error:
            raise Failure(f"Cannot write {options.output}: {error.strerror}.") from error
        # A manager of two groups who names none gets only the first.
        say(f"Wrote {options.output}. {_heading(portal.statement(options.month, **which))}")
    elif options.json:
        print_json(portal.statement(options.month, **which).raw)
    else:
        _show_statement(portal.statement(options.month, **which))


def _typed_price(options: Namespace) -> Json:
    try:
        per_gpu_hour = without_commas(options.set)
    except ValueError as error:
        raise WrongCommandLine(str(error)) from error
    return given({"per_gpu_hour": per_gpu_hour, "first_day": options.first_day, "currency": options.currency})


def _one_pool(portal: Portal, pool: str | None) -> str:
    if pool:
        return pool
    if len(names := list(pool_names(portal))) != 1:
        raise WrongCommandLine(f"Say which pool with --pool: {', '.join(sorted(names)) or 'there is none'}.")
    return names[0]


def _remove_price(portal: Portal, pool: str, first_day: str) -> None:
    price = next((each for each in portal.prices(pool=pool) if str(each.first_day) == first_day), None)
    if price is None:
        raise Failure(f"No price of {pool} begins on {first_day}.")
    portal.delete(f"prices/{price.id}/")


def _allocation(portal: Portal, options: Namespace) -> Json:
    if options.allocation is not None:
        return portal.get(f"allocations/{options.allocation}/")
    path = project_to_use(portal, options.project)
    if (account := next(portal.each("accounts/", path=path), None)) is None:
        raise Failure(f"There is no project with the path {path}.")
    found = list(portal.each("allocations/", account=account["id"], pool=options.pool, ended=False))
    if not found:
        raise Failure(f"{path} has no allocation in {options.pool or 'any pool'} that has not ended.")
    if len(found) > 1:
        raise Failure("\n  ".join(["Say which with --allocation:", *map(_describe, found)]))
    return found[0]


def _describe(allocation: Json) -> str:
    days = f"{allocation['first_day']} to {allocation['last_day']}"
    return f"Allocation {allocation['id']} of {allocation['account_path']} in {allocation['pool']}, {days}"


def _heading(found: MonthlyStatement) -> str:
    state = "closed" if found.closed_at else "open, so it may still change"
    return f"Statement of {found.account_name} for {found.month}: {state}."


def _show_statement(found: MonthlyStatement) -> None:
    show(_heading(found))
    if found.lines:
        numbers = ["GPU-HOURS", "PRICE", "AMOUNT"]
        rows = [_row(line, found.month) for line in found.lines]
        print_table(["PROJECT", "POOL", "CODE", *numbers, "CORRECTS"], rows, numbers=numbers)
    show(f"Total: {' and '.join(map(str, found.totals))}, for {format_gpu_hours(found.gpu_seconds)}.")


def _row(line: StatementLine, month: str) -> list[object]:
    return [
        *(line.account_path, line.pool, line.funding_code, f"{line.gpu_seconds / HOUR:,.4f}"),
        *(
            line.per_gpu_hour,
            f"{line.currency} {line.amount:,}",
            "" if line.used_in == month else line.used_in,
        ),
    ]
