"""`gpuportal files` and `delete-files`"""

import sys
from argparse import Namespace
from typing import Any

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import Failure, WrongCommandLine
from gpuportal.cli.options import add_command, number
from gpuportal.cli.output import moment, print_json, print_table, say, show
from gpuportal.client import Portal
from gpuportal.client.connection import Json

from .control import for_each

UNITS = ("bytes", "KB", "MB", "GB", "TB", "PB")


def add_to(subparsers: Any) -> None:
    for parser in (
        add_command(subparsers, "files", files),
        deleting := add_command(subparsers, "delete-files", delete_files),
    ):
        parser.add_argument("job", nargs="*", type=number, metavar="JOB", help="its number")
        parser.add_argument("--sweep", type=number, metavar="N", help="every ended job of this sweep")
    deleting.add_argument("-y", "--yes", action="store_true", help="do not ask first")


def files(options: Namespace) -> None:
    """List the checkpoints and working files that your ended jobs have left, largest first."""
    rows = _chosen(connect(), options)
    if options.json:
        print_json(rows)
    elif rows:
        _print(rows)
    else:
        say("None of your ended jobs has left any files.")


def delete_files(options: Namespace) -> int:
    """Delete the checkpoints of ended jobs, and what they wrote in their default working directory.

    Their logs stay, as does a directory that you named yourself.
    """
    if not (options.job or options.sweep):
        raise WrongCommandLine("Give either the numbers of jobs, or --sweep and a sweep's number.")
    if not options.yes and (options.json or not sys.stdin.isatty()):
        raise WrongCommandLine("This cannot be undone, and there is nobody to ask. Add --yes.")
    portal = connect()
    if not (rows := _chosen(portal, options)):
        raise Failure(f"No ended job of yours in sweep {options.sweep} has left any files.")
    if not options.yes:
        _print(rows)
        say("Delete `checkpoints` and `work` in each of these folders, for good? [y/N]")
        if sys.stdin.readline().strip().lower() not in ("y", "yes"):
            raise Failure("Nothing was deleted.")
    return for_each(
        rows,
        lambda row: portal.post(f"job-files/{row['job']}/delete/"),
        lambda row: f"The files of job {row['job']} are {'' if row['deleted_at'] else 'being '}deleted.",
        as_json=options.json,
    )


def _chosen(portal: Portal, options: Namespace) -> list[Json]:
    if options.job and options.sweep:
        raise WrongCommandLine("Give either the numbers of jobs or --sweep, not both.")
    named = [portal.get(f"job-files/{job}/") for job in options.job]
    rows = named or portal.each("job-files/", sweep=options.sweep)
    return sorted(rows, key=lambda row: row["size_bytes"] or 0, reverse=True)


def _print(rows: list[Json]) -> None:
    print_table(
        ["JOB", "NAME", "SIZE", "ENDED", "KEPT UNTIL", "FOLDER", "NOTE"],
        [
            [
                row["job"],
                row["name"],
                "unknown" if row["size_bytes"] is None else _size(row["size_bytes"]),
                moment(row["ended_at"]),
                moment(row["kept_until"]),
                row["folder"],
                row["problem"] or {"deleting": "Being deleted", "deleted": "Deleted"}.get(row["state"]),
            ]
            for row in rows
        ],
        numbers=["JOB", "SIZE"],
    )
    is_partial = any(row["size_bytes"] is None for row in rows)
    show(f"{'At least ' * is_partial}{_size(sum(row['size_bytes'] or 0 for row in rows))} in all.")


def _size(size_bytes: int) -> str:
    """As the pages give it."""
    power = min(max(0, size_bytes.bit_length() - 1) // 10, len(UNITS) - 1)
    return f"{size_bytes / 1024**power:.{min(power, 1)}f} {UNITS[power]}"
