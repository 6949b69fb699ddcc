"""`gpuportal book`, `bookings`, `shorten`, `give-back`, `call-off` and `calendar-feed`"""

import sys
from argparse import ArgumentParser, Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.options import add_command, add_completed, add_pool, add_project, check_names, number
from gpuportal.cli.output import answers_yes, cost_in, print_json, print_table, say, show
from gpuportal.client import Portal
from gpuportal.client.bookings import times_of
from gpuportal.client.connection import Json
from gpuportal.client.terms import pool_to_use, project_to_use
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus


def add_to(subparsers: Any) -> None:
    example = '  gpuportal book --gpus 16 --from "tue 9am" --until 18:00 "Final runs for the deadline."'
    parser = add_command(subparsers, "book", book, example=example)
    parser.add_argument("purpose", metavar="PURPOSE", nargs="?", help="what the GPUs are for, in quotes")
    parser.add_argument("--gpus", type=number, required=True, metavar="N")
    add_times(parser, required=True)
    parser.add_argument("--whole-nodes", action="store_true", help="for jobs that need all of a node")
    add_project(parser)
    add_pool(parser)
    parser.add_argument(
        "-n", "--dry-run", action="store_true", help="say what it would cost, and ask for nothing"
    )

    parser = add_command(subparsers, "bookings", bookings)
    parser.add_argument("--everyone", action="store_true", help="of all projects")
    add_pool(parser, "only in this pool")

    parser = add_command(subparsers, "shorten", shorten, example="  gpuportal shorten 3 --until 15:00")
    add_times(parser)
    _add_release(parser)
    _add_release(add_command(subparsers, "give-back", give_back))
    _add_release(add_command(subparsers, "call-off", call_off), needs_reason=True)

    parser = add_command(subparsers, "calendar-feed", calendar_feed)
    which = parser.add_mutually_exclusive_group()
    which.add_argument("--replace", action="store_true", help="make a new address in place of your last")
    which.add_argument("--revoke", action="store_true", help="stop your address from working")


def add_times(parser: ArgumentParser, *, required: bool = False, of: str = "") -> None:
    start = f"{of}such as 'tue 9:00' or '2027-03-09 09:00', in the portal's time zone"
    parser.add_argument("--from", dest="start", required=required, metavar="TIME", help=start)
    end = f"{of}a time, or a length such as 8h"
    parser.add_argument("--until", dest="end", required=required, metavar="TIME", help=end)


def _add_release(parser: ArgumentParser, *, needs_reason: bool = False) -> None:
    add_completed(parser, _booking_ids, "booking", type=number, metavar="BOOKING", help="its number")
    parser.add_argument("--reason", default="", required=needs_reason, help="the project's people are told")
    parser.add_argument(
        "-n", "--dry-run", action="store_true", help="say what would be refunded, and change nothing"
    )
    parser.add_argument("-y", "--yes", action="store_true", help="do not ask first, in a terminal")


def book(options: Namespace) -> None:
    """Ask for GPUs from one time to another."""
    if not options.purpose and not options.dry_run:
        raise WrongCommandLine("Say what the GPUs are for, in quotes.")
    portal = connect()
    terms = times_of(options.start, options.end) | {"gpus": options.gpus, "whole_nodes": options.whole_nodes}
    terms["project"] = project_to_use(portal, options.project)
    terms["pool"] = pool_to_use(portal, options.pool, options.project)
    quote = portal.post("booking-requests/quote/", terms)
    asked = (
        None if options.dry_run else portal.post("booking-requests/", terms | {"purpose": options.purpose})
    )
    if options.json:
        print_json(asked or quote)
        return
    if asked:
        show(f"Sent request {asked['id']} for {asked['account_path']}: {asked['summary']}.")
    else:
        show(f"{format_gpus(quote['gpus'])} of {terms['pool']}, {quote['span']}.")
    cost = format_gpu_hours(quote["gpu_seconds"]) + cost_in(quote)
    show(f"It costs {cost} once it is approved, used or not.")
    for obstacle in quote["obstacles"]:
        say(f"It cannot be approved as things are. {obstacle}")
    if asked:
        show(f"{portal.url}/requests/{asked['id']}/")


def bookings(options: Namespace) -> None:
    """List your projects' bookings that are not over."""
    portal = connect()
    booked = [each.raw for each in portal.bookings(pool=options.pool, everyone=options.everyone)]
    whose = None if options.everyone else portal.username
    asked = list(
        portal.each("requests/", kind="booking", state="pending", requester=whose, pool=options.pool)
    )
    if not booked:
        check_names(portal, pool=options.pool)
    if options.json:
        print_json({"bookings": booked, "requests": asked})
        return
    if booked:
        rows = [
            [each[name] for name in ("id", "project_path", "pool", "gpus", "state", "span")]
            for each in booked
        ]
        print_table(
            ["BOOKING", "PROJECT", "POOL", "GPUS", "STATE", "WHEN"], rows, numbers=["BOOKING", "GPUS"]
        )
    else:
        say("Nothing is booked. `gpuportal book` asks for a booking.")
    for each in asked:
        show(f"Request {each['id']} for {each['account_path']} waits for a decision: {each['summary']}.")


def shorten(options: Namespace) -> None:
    """Let a booking start later or end sooner."""
    if not (times := times_of(options.start, options.end)):
        raise WrongCommandLine("Give --from, --until or both.")
    _release(options, "shorten", times)


def give_back(options: Namespace) -> None:
    """Release all of a booking that has not passed."""
    _release(options, "give-back", {})


def call_off(options: Namespace) -> None:
    """End a project's booking, with a full refund. For its parent's manager, and on-call."""
    _release(options, "call-off", {})


def calendar_feed(options: Namespace) -> None:
    """Make a secret address at which a calendar program reads your bookings."""
    portal = connect()
    if options.revoke:
        portal.delete("booking-feed/")
        say("Your address no longer works.")
        return
    if not options.replace and portal.get("booking-feed/")["created_at"]:
        raise Failure("You have an address, which cannot be shown again. --replace makes another.")
    feed = portal.post("booking-feed/")
    if options.json:
        print_json(feed)
    else:
        show(feed["address"])
        say("It is not shown again. Add ?pool=NAME for all the bookings of a pool.")


def _release(options: Namespace, verb: str, body: Json) -> None:
    portal, route = connect(), f"bookings/{options.booking}/"
    body = body | {"reason": options.reason}
    if sys.stdin.isatty() and not (options.yes or options.dry_run):
        booking = portal.get(route)
        body["version"] = booking["version"]  # what was shown, and no later change
        gpus = f"{format_gpus(booking['gpus'])} of {booking['pool']}"
        say(f"{booking['project_path']} has {gpus}, {booking['span']}.")
        say(_outcome(portal.post(f"{route}{verb}/", body | {"preview": True}), "would be"))
        if not answers_yes("Go on?"):
            raise Failure("Nothing was changed.")
    release = portal.post(f"{route}{verb}/", body | {"preview": options.dry_run})
    if options.json:
        print_json(release)
    else:
        show(_outcome(release, "would be" if options.dry_run else "is"))


def _outcome(release: Json, verb: str) -> str:
    booking, refunded = release["booking"], release["refunded_gpu_seconds"]
    now = booking["state"] if booking["state"] in ("ended", "cancelled") else booking["span"]
    back = format_gpu_hours(refunded) if refunded else "nothing"
    text = f"Booking {booking['id']} {verb} {now}, with {back} refunded."
    if (late := release["released_gpu_seconds"] - refunded) > 0:
        text += f" Released too late for a refund: {format_gpu_hours(late)}."
    return text


def _booking_ids(portal: Portal) -> list[int]:
    return [each.id for each in portal.bookings()]
