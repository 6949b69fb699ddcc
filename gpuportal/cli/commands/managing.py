"""`gpuportal standing-approval`, `deputy` and `advice`"""

from argparse import Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.options import add_command, add_completed, add_pool, amount, check_names
from gpuportal.cli.output import print_json, print_table, say, show
from gpuportal.client import Portal
from gpuportal.client.connection import Json, given
from gpuportal.client.terms import pool_names
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus

TERMS = ("gpu_hours", "every", "starter_gpu_hours", "starter_days", "most_starters")


def add_to(subparsers: Any) -> None:
    example = "  gpuportal standing-approval vision --gpu-hours 200 --every month"
    parser = add_command(subparsers, "standing-approval", standing_approval, example=example)
    _add_group(parser, "to set or end one, by default the only one that you manage")
    add_pool(parser, "to set or end one, by default the only one")
    parser.add_argument("--gpu-hours", type=amount, metavar="N", help="for each account in the group")
    parser.add_argument("--every", choices=["month", "quarter"], help="month at first")
    parser.add_argument("--starter-gpu-hours", type=amount, metavar="N", help="for a new project")
    parser.add_argument("--starter-days", type=int, metavar="N", help="30 at first")
    parser.add_argument("--most-starters", type=int, metavar="N", help="in a month or quarter; 3 at first")
    parser.add_argument("--end", action="store_true", help="grant nothing more at once")

    parser = add_command(subparsers, "deputy", deputy, example="  gpuportal deputy ben --last-day 2027-08-20")
    parser.add_argument("user", nargs="?", metavar="USERNAME")
    parser.add_argument("--first-day", metavar="YYYY-MM-DD", help="today by default")
    parser.add_argument("--last-day", metavar="YYYY-MM-DD", help="they decide until its end")
    parser.add_argument("--end", action="store_true", help="they are your deputy no longer")

    parser = add_command(subparsers, "advice", advice)
    _add_group(parser, "by default, each one that you manage")
    add_pool(parser, "only in this pool")


def standing_approval(options: Namespace) -> None:
    """Set what a group grants at once. Without figures, list what is set."""
    terms = given({name: getattr(options, name) for name in TERMS})
    if terms and options.end:
        raise WrongCommandLine("Give figures or --end, not both.")
    portal = connect()
    check_names(portal, pool=options.pool)
    if not terms and not options.end:
        account = _groups(portal, options.group)[0]["id"] if options.group else None
        listed = portal.each("standing-approvals/", account=account)
        _show_approvals([each for each in listed if options.pool in (None, each["pool"])], options)
        return
    groups = {_name(each): each for each in _groups(portal, options.group)}
    group = groups[_only(list(groups), "Name the group")]
    pool = options.pool or _only(pool_names(portal), "Give --pool")
    if terms:
        body = terms | {"account": group["id"], "pool": pool}
        _show_approvals([portal.post("standing-approvals/", body)], options)
        return
    listed = portal.each("standing-approvals/", account=group["id"])
    if (found := next((each for each in listed if each["pool"] == pool), None)) is None:
        raise Failure(f"{_name(group)} has no standing approval in {pool}.")
    portal.delete(f"standing-approvals/{found['id']}/")
    say("Ended. What it has granted stays granted.")


def deputy(options: Namespace) -> None:
    """Name someone to decide requests in your place. Without a name, list the deputies."""
    days = given({"first_day": options.first_day, "last_day": options.last_day})
    if (days or options.end) and not options.user:
        raise WrongCommandLine("Give the deputy's username.")
    if options.user and (bool(days) if options.end else not options.last_day):
        raise WrongCommandLine("Give either --last-day or --end.")
    portal = connect()
    if options.end:
        _end_deputy(portal, options.user)
        return
    named = (
        [portal.post("deputies/", days | {"user": options.user})] if days else list(portal.each("deputies/"))
    )
    if options.json:
        print_json(named)
    elif named:
        rows = [[each[name] for name in ("user", "manager", "first_day", "last_day")] for each in named]
        print_table(["DEPUTY", "FOR", "FROM", "TO"], rows)
    else:
        say("Nobody has named a deputy.")


def advice(options: Namespace) -> None:
    """List hours that will lapse, accounts that wait, and transfers that would help."""
    portal = connect()
    pools = [options.pool] if options.pool else pool_names(portal)
    found = [
        {"group": _name(group), "pool": pool} | portal.get(f"accounts/{group['id']}/advice/", pool=pool)
        for group in _groups(portal, options.group)
        for pool in pools
    ]
    if options.json:
        print_json(found)
        return
    for each in found:
        show(f"{each['group']}, in {each['pool']}:")
        for row in each["lapsing"]:
            hours = format_gpu_hours(row["lapsing_gpu_seconds"])
            show(f"  {row['account_path']} will leave {hours} unused on {row['last_day']}.")
        for row in each["waiting"]:
            show(f"  {row['account_path']} has waited for {format_gpus(row['waiting_gpus'])} on average.")
        for row in each["transfers"]:
            show(f"  Move {row['gpu_hours']:,} GPU-hours from {row['account_path']} to {row['to']}:")
            show(f"    {portal.url}{row['form_url']}")
        if not each["transfers"]:
            show("  No transfer is proposed.")


def _add_group(parser: Any, help: str) -> None:
    add_completed(
        parser,
        lambda portal: map(_name, _groups(portal, None)),
        "group",
        nargs="?",
        metavar="GROUP",
        help=help,
    )


def _groups(portal: Portal, name: str | None) -> list[Json]:
    """The one with that path, or else those that the caller manages. The root goes by its name."""
    groups = [each for each in portal.each("accounts/", is_project=False) if not each["archived_at"]]
    if name:
        named = [each for each in groups if _name(each).casefold() == name.casefold()]
        if not named:
            raise Failure(f"There is no group with the path {name}.")
        return [max(named, key=lambda each: each["path"])]
    if managed := [each for each in groups if any(one["user"] == portal.username for one in each["members"])]:
        return sorted(managed, key=_name)
    raise Failure("You manage no group.")


def _name(group: Json) -> str:
    return str(group["path"] or group["name"])


def _only(names: list[str], otherwise: str) -> str:
    if len(names) != 1:
        raise WrongCommandLine(f"{otherwise}. There are: {', '.join(sorted(names)) or 'none yet'}.")
    return names[0]


def _show_approvals(approvals: list[Json], options: Namespace) -> None:
    if options.json:
        print_json(approvals)
        return
    for each in approvals:
        lapsed = "" if each["is_in_force"] else f" It is not in force, since {each['set_by']} has left."
        show(f"{each['account_path'] or 'The lab'} grants at once {each['summary']}.{lapsed}")
    if not approvals:
        say("No standing approval is set.")


def _end_deputy(portal: Portal, username: str) -> None:
    own = [each for each in portal.each("deputies/") if each["manager"] == portal.username]
    theirs = [each for each in own if each["user"].casefold() == username.casefold()]
    if not theirs:
        raise Failure(f"{username} is not your deputy.")
    for each in theirs:
        portal.delete(f"deputies/{each['id']}/")
    say(f"{username} is no longer your deputy.")
