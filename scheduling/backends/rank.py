"""The portal's side of rank.sh: the script, the order that stops it, and the result that it leaves."""

import math
import signal
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from .folders import IS_MINE
from .one_program import shell_line
from .protocol import Notice, RunReport, RunState

SCRIPT = IS_MINE + Path(__file__).with_name("rank.sh").read_text()
KILLED = 128 + signal.SIGKILL
_ANSWERS = {"yes": True, "no": False}


def command_arguments(command: str) -> list[str]:
    """The script's first two."""
    line, spares_shell = shell_line(command)
    return [line, "yes" if spares_shell else "no"]


def stop_order(notice: Notice) -> str:
    number = signal.Signals[notice.signal].value if notice.signal else 0
    return f"{math.ceil(notice.kill_at.timestamp())} {number}\n"


@dataclass(frozen=True)
class RankResult:
    """The job can write this itself, so it never says when the run ended or what it is charged."""

    exit_code: int = KILLED
    # Only to tell which rank failed first.
    ended_at: float = math.inf
    noticed: bool = False
    felt_signal: bool | None = None
    done: bool = False
    saved: bool | None = None
    # All of its processes were sent SIGTERM, as when a node shuts down.
    shut_down: bool = False
    # Why it could not start.
    error: str = ""

    @classmethod
    def parse(cls, text: str) -> Self | None:
        fields = dict(line.partition("=")[::2] for line in text.splitlines())
        if "error" in fields:
            return cls(error="".join(filter(str.isprintable, fields["error"][:200])))
        try:
            return cls(
                exit_code=int(fields["exit_code"]) % 256,
                ended_at=int(fields["ended_at"]),
                noticed=fields["noticed"] == "yes",
                felt_signal=_ANSWERS.get(fields.get("felt_signal", "")),
                done=fields["done"] == "yes",
                saved=_ANSWERS.get(fields.get("saved", "")),
                shut_down=fields.get("shut_down") == "yes",
            )
        except (KeyError, ValueError):
            return None


def report_of_gang(by_node: Mapping[str, RankResult]) -> RunReport:
    """How a run ended, from its ranks' results. The engine adds when."""
    results = list(by_node.values())
    for node, result in by_node.items():
        if result.error:
            return RunReport(RunState.FAILED_TO_START, error=result.error, failed_node=node)

    # Within one second, a rank that was killed was killed because of one that was not.
    failures = sorted(
        (node for node, result in by_node.items() if result.exit_code),
        key=lambda node: (by_node[node].ended_at, by_node[node].exit_code > 128),
    )
    # The others may have failed only for want of it.
    shut_down = [node for node, result in by_node.items() if result.shut_down]
    saves = [result.saved for result in results if result.saved is not None]
    felt = {result.felt_signal for result in results}
    return RunReport(
        RunState.EXITED,
        exit_code=by_node[failures[0]].exit_code if failures else 0,
        failed_node=next(iter(shut_down + failures), ""),
        shut_down=bool(shut_down),
        noticed=any(result.noticed for result in results),
        felt_signal=True in felt or (None if None in felt else False),
        wrote_done_file=any(result.done for result in results),
        saved=any(saves) if saves else None,
    )
