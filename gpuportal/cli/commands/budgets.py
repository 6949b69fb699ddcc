"""`gpuportal budget`, `request`, `approve` and `refuse`"""

import sys
from argparse import Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.options import (
    add_command,
    add_completed,
    add_pool,
    add_project,
    amount,
    check_names,
    number,
)
from gpuportal.cli.output import answers_yes, cost_in, print_json, print_table, say, show
from gpuportal.client import Portal
from gpuportal.client.bookings import times_of
from gpuportal.client.connection import Json, given
from gpuportal.client.terms import pool_names, pool_to_use, project_to_use
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus, format_hours, format_number

from .bookings import add_times

USUAL_DAYS = 30


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "budget", budget)
    parser.add_argument("--everyone", action="store_true", help="of all accounts")
    add_pool(parser, "only in this pool")

    example = '  gpuportal request --gpus 4 --days 30 "Ablations for the depth paper."'
    parser = add_command(subparsers, "request", request, example=example)
    parser.add_argument("purpose", metavar="PURPOSE", help="what the hours are for, in quotes")
    add_project(parser)
    add_pool(parser)
    how_much = parser.add_mutually_exclusive_group(required=True)
    how_much.add_argument("--gpu-hours", type=amount, metavar="N")
    how_much.add_argument("--gpus", type=amount, metavar="N", help="this many, all through the period")
    parser.add_argument("--first-day", metavar="YYYY-MM-DD", help="today by default")
    end = parser.add_mutually_exclusive_group()
    end.add_argument("--last-day", metavar="YYYY-MM-DD")
    end.add_argument("--days", type=int, metavar="N", help=f"{USUAL_DAYS} by default")
    parser.add_argument("--funding-code", metavar="CODE", help="by default, the project's usual one")

    parser = add_command(subparsers, "default-pool", default_pool)
    add_completed(parser, pool_names, "pool", nargs="?", metavar="POOL", help="choose this one")
    add_project(parser)
    parser.add_argument("--clear", action="store_true", help="choose none")

    parser = add_command(subparsers, "approve", approve)
    add_completed(parser, _inbox_ids, "request", type=number, nargs="?", metavar="REQUEST", help="its number")
    parser.add_argument("--gpu-hours", type=amount, metavar="N", help="grant this, and not what was asked")
    parser.add_argument("--gpus", type=number, metavar="N", help="of a booking: fewer than were asked")
    add_times(parser, of="of a booking, within what was asked: ")
    parser.add_argument("--reason", default="", help="the requester is told")
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first, in a terminal")

    parser = add_command(subparsers, "refuse", refuse)
    add_completed(parser, _inbox_ids, "request", type=number, metavar="REQUEST", help="its number")
    parser.add_argument("--reason", required=True, help="the requester is told")


def budget(options: Namespace) -> None:
    """Show what your accounts have left, and your requests that wait."""
    portal = connect()
    allocations = [each.raw for each in portal.budgets(pool=options.pool, everyone=options.everyone)]
    asked = list(portal.each("requests/", requester=portal.username, state="pending", pool=options.pool))
    if not allocations:
        check_names(portal, pool=options.pool)
    if options.json:
        print_json({"allocations": allocations, "requests": asked})
        return
    if allocations:
        amounts = ["WEIGHT", "GRANTED", "USED", "LEFT"]
        rows = sorted(map(_allocation_row, allocations))
        print_table(["ACCOUNT", "POOL", "STATE", *amounts, "FROM", "TO"], rows, numbers=amounts)
        say("Weights are GPUs, and amounts are GPU-hours.")
    else:
        say("You have no hours, so your jobs run as spare. `gpuportal request` asks for some.")
    for each in asked:
        show(f"Request {each['id']} waits for a decision: {_terms(each)}.")


def default_pool(options: Namespace) -> None:
    """Show or choose the pool of a project's jobs that name none."""
    if options.pool and options.clear:
        raise WrongCommandLine("Give a pool or --clear, not both.")
    portal = connect()
    path = project_to_use(portal, options.project)
    if (project := next(portal.each("accounts/", path=path), None)) is None:
        raise Failure(f"There is no project with the path {path}.")
    if options.pool or options.clear:
        project = portal.post(f"accounts/{project['id']}/set-default-pool/", {"pool": options.pool})
    if options.json:
        print_json(project)
    elif project["default_pool"]:
        show(f"The default pool of {project['path']} is {project['default_pool']}.")
    else:
        show(f"{project['path']} has chosen no default pool. If it has hours in only one, its jobs go there.")


def request(options: Namespace) -> None:
    """Ask for GPU-hours."""
    portal = connect()
    body = {
        name: getattr(options, name)
        for name in ("purpose", "gpu_hours", "gpus", "first_day", "last_day", "funding_code")
    }
    body |= {
        "account": project_to_use(portal, options.project),
        "pool": pool_to_use(portal, options.pool, options.project),
    }
    if not options.last_day:
        body["days"] = USUAL_DAYS if options.days is None else options.days
    asked = portal.post("requests/", given(body))
    if options.json:
        print_json(asked)
        return
    if asked["state"] == "approved":
        show(f"Granted at once, by standing approval: {_terms(asked)}.")
    else:
        show(f"Sent request {asked['id']}: {_terms(asked)}. {asked.get('waits_because', '')}".strip())
    show(f"{portal.url}/requests/{asked['id']}/")


def approve(options: Namespace) -> None:
    """Grant a request. Without one, list those that wait for you."""
    portal = connect()
    of_booking = given({"gpus": options.gpus}) | times_of(options.start, options.end)
    if options.request is None:
        if options.gpu_hours is not None or of_booking or options.reason or options.yes:
            raise WrongCommandLine("Give the request's number. `gpuportal approve` alone lists them.")
        _list_inbox(portal, as_json=options.json)
        return
    asked = portal.get(f"requests/{options.request}/")
    is_booking = asked["kind"] == "booking"
    if is_booking and options.gpu_hours is not None:
        raise WrongCommandLine("That request is for a booking. Give --gpus, --from or --until.")
    if of_booking and not is_booking:
        raise WrongCommandLine("That request is for GPU-hours. Give --gpu-hours.")
    route = f"{'booking-requests' if is_booking else 'requests'}/{options.request}/"
    decision = given({"gpu_hours": options.gpu_hours, "reason": options.reason}) | of_booking
    if sys.stdin.isatty() and not options.yes:
        say(f"{asked['requester']} asks for {_terms(asked)}:\n  {asked['purpose']}")
        if not answers_yes("Approve it?"):
            raise Failure("Nothing was decided.")
        decision["version"] = asked["version"]  # what was shown, and no later edit
    granted = portal.post(f"{route}approve/", decision)
    if options.json:
        print_json(granted)
    elif is_booking:
        gpus = f"{format_gpus(granted['gpus'])} of {granted['pool']}"
        show(f"Approved booking {granted['id']}: {gpus} for {granted['project_path']}, {granted['span']}.")
    else:
        left, weight = format_hours(granted["left_gpu_seconds"]), format_gpus(granted["weight"])
        show(f"Approved: {left} GPU-hours for {granted['account_path']}, with a weight of {weight}.")


def refuse(options: Namespace) -> None:
    """Turn a request down."""
    refused = connect().post(f"requests/{options.request}/refuse/", {"reason": options.reason})
    if options.json:
        print_json(refused)
    else:
        show(f"Refused request {refused['id']}.")


def _list_inbox(portal: Portal, *, as_json: bool) -> None:
    inbox = portal.get("requests/inbox/")
    if as_json:
        print_json(inbox)
    elif inbox:
        rows = [[each["id"], each["requester"], _terms(each), each["purpose"][:200]] for each in inbox]
        print_table(["REQUEST", "FROM", "FOR", "PURPOSE"], rows, numbers=["REQUEST"])
    else:
        say("No request waits for you.")


def _inbox_ids(portal: Portal) -> list[int]:
    return [each["id"] for each in portal.get("requests/inbox/")]


def _terms(asked: Json) -> str:
    if asked["kind"] == "booking":
        return f"{asked['summary']}{cost_in(asked)}, for {asked['account_path']}"
    hours = f"{format_gpu_hours(asked['gpu_seconds'])} of {asked['pool']}{cost_in(asked)}"
    return f"{hours} for {asked['account_path']}, {asked['first_day']} to {asked['last_day']}"


def _allocation_row(allocation: Json) -> list[str]:
    return [
        allocation["account_path"],
        allocation["pool"],
        allocation["state"],
        format_number(allocation["weight"]),
        *(format_hours(allocation[f"{name}_gpu_seconds"]) for name in ("granted", "used", "left")),
        allocation["first_day"],
        allocation["last_day"],
    ]
