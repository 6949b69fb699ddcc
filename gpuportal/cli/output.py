"""Printing: results to stdout, remarks to stderr. No text from the portal can steer the terminal."""

import json
import re
import sys
from collections.abc import Iterable, Sequence
from datetime import datetime
from decimal import Decimal
from typing import Any

import msgspec

from gpuportal.core.lib.durations import format_duration
from gpuportal.core.lib.plain_text import plain

ENDLESS = 10_000
_COLOUR_OR_RETURN = re.compile(r"(\x1b\[[0-9;]*m|\r)")


def say(text: str) -> None:
    print(plain(text), file=sys.stderr, flush=True)


def show(text: str) -> None:
    print(plain(text), flush=True)


def answers_yes(question: str) -> bool:
    print(f"{question} [y/N] ", end="", file=sys.stderr, flush=True)
    return sys.stdin.readline().strip().lower() in ("y", "yes")


def show_log(text: str) -> None:
    """Colours and progress bars get through."""
    pieces = _COLOUR_OR_RETURN.split(text)
    pieces[::2] = map(plain, pieces[::2])
    sys.stdout.write("".join(pieces))
    sys.stdout.flush()


def print_json(value: object) -> None:
    print(json.dumps(value, indent=2))


def print_table(
    header: Sequence[str], rows: Iterable[Sequence[object]], *, numbers: Sequence[str] = ()
) -> None:
    """`numbers` are the columns that line up on the right. In a pipe, a row is always one line.

    An empty cell is a dash. A terminal is spared the columns that are empty throughout.
    """
    from rich.console import Console, JustifyMethod
    from rich.table import Table
    from rich.text import Text

    texts = [[" ".join(plain("" if cell is None else cell).split()) for cell in row] for row in rows]
    shown = [at for at in range(len(header)) if not sys.stdout.isatty() or any(row[at] for row in texts)]
    table = Table(box=None, pad_edge=False)
    for at in shown:
        is_prose = any(" " in row[at] for row in texts)
        justify: JustifyMethod = "right" if header[at] in numbers else "left"
        table.add_column(header[at], justify=justify, overflow="fold", no_wrap=not is_prose)
    for row in texts:
        table.add_row(*(Text(row[at] or "-") for at in shown))
    console = Console(width=ENDLESS)
    if sys.stdout.isatty():
        # Sentences wrap. Names are never chopped, even if the table must then be wider than the terminal.
        console.width = max(Console().width, console.measure(table).minimum)
    with console.capture() as captured:
        console.print(table)
    print("\n".join(line.rstrip() for line in captured.get().splitlines()))


def read_moment(text: str) -> datetime:
    return msgspec.convert(text, datetime)  # before 3.11, Python's own reader takes no Z


def moment(text: str | None) -> str:
    """In this machine's time zone, with the date unless that is today."""
    if not text:
        return ""
    at = read_moment(text).astimezone()
    return f"{at:%H:%M:%S}" if at.date() == datetime.now().astimezone().date() else f"{at.day} {at:%b %H:%M}"


def seconds_until(text: str) -> int:
    return round(read_moment(text).timestamp() - datetime.now().astimezone().timestamp())


def roughly(seconds: float) -> str:
    return format_duration(max(0, round(seconds)), most_units=2)


def cost_in(answer: dict[str, Any]) -> str:
    """Such as " (EUR 12.50)", to follow the hours. Empty without a price."""
    cost = answer.get("cost")
    return f" ({cost['currency']} {Decimal(cost['amount']):,})" if cost else ""
