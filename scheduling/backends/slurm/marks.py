"""What the portal and its hook write on a job in Slurm."""

import math
import re
from dataclasses import dataclass, replace
from typing import Self

from scheduling.backends.protocol import Notice

REFUSED = "REFUSED by GPU Portal: "
_BEFORE_OWN_COMMENT = " | "
# Its dependents are kept back: see pausing.py.
PAUSES = "pauses"
# On a run of the portal's own that waits for nodes of Slurm's choice.
IN_LINE = "in-line"
# In place of "gpuportal", on a job of an account that is not governed.
LEFT_TO_SLURM = "left-to-slurm"
_NOTICE = re.compile(r"notice=(\d+),")


@dataclass(frozen=True)
class Mark:
    """A job's AdminComment, which its owner cannot write and which survives a requeue."""

    # What the hook saw at submission, and Slurm does not show: hold, exclusive, spare, gpus=N and others.
    # With a notice the portal adds notice=KILL_AT,SIGNAL and needs-done-file for the wrapper, or else PAUSES.
    notes: frozenset[str] = frozenset()
    # The run that the portal last released it for, and how often it had been restarted by then.
    run_key: str = ""
    restarts: int = 0

    @classmethod
    def parse(cls, text: str) -> Self:
        prefix, *notes = text.split() or [""]
        if prefix not in ("gpuportal", LEFT_TO_SLURM):
            return cls()
        if run := re.fullmatch(r"run=([\w-]+)/(\d+)", notes[-1] if notes else ""):
            return cls(frozenset(notes[:-1]), run[1], int(run[2]))
        return cls(frozenset(notes))

    @property
    def gpus(self) -> int:
        """Those that follow from --ntasks-per-gpu, or 0."""
        return sum(int(match[1]) for note in self.notes if (match := re.fullmatch(r"gpus=(\d+)", note)))

    @property
    def partitions(self) -> list[str]:
        """As its owner listed them, if there were several."""
        listed = (note.removeprefix("partitions=") for note in self.notes if note.startswith("partitions="))
        return [name for name in next(listed, "").split(",") if name]

    @property
    def is_wrapped(self) -> bool:
        """Whether its script runs inside deploy/slurm/batch_wrapper.sh."""
        return "wrapped" in self.notes

    def __str__(self) -> str:
        run = [f"run={self.run_key}/{self.restarts}"] if self.run_key else []
        return " ".join(["gpuportal", *sorted(self.notes), *run])

    def for_run(self, key: str, restarts: int) -> str:
        return str(Mark(self._lasting_notes, key, restarts))

    def with_notice(self, notice: Notice, restarts: int) -> str:
        """A repeat may only bring the kill forward."""
        kill_at = math.ceil(notice.kill_at.timestamp())
        if (self.run_key, self.restarts) == (notice.run.key, restarts):
            kill_at = min([kill_at, *(int(match[1]) for match in map(_NOTICE.match, self.notes) if match)])
        notes = self._lasting_notes | {f"notice={kill_at},{notice.signal}"}
        notes |= {"needs-done-file"} if notice.needs_done_file else set()
        return str(Mark(notes, notice.run.key, restarts))

    def with_note(self, note: str) -> str:
        return str(replace(self, notes=self.notes | {note}))

    @property
    def _lasting_notes(self) -> frozenset[str]:
        return frozenset(note for note in self.notes if note != "hold" and not _NOTICE.match(note))

    def with_hold(self, on_hold: bool) -> str:
        return str(replace(self, notes=self.notes | {"hold"} if on_hold else self.notes - {"hold"}))


def with_refusal(comment: str, reason: str) -> str:
    """The job's Comment, which squeue shows. The owner's own text is kept after the reason."""
    if not reason:
        return comment
    # A reason can quote the owner, and a bar in it would be taken for its end.
    return REFUSED + reason.replace("|", "¦") + (_BEFORE_OWN_COMMENT + comment if comment else "")


def without_refusal(shown: str) -> tuple[str, str]:
    """The owner's own comment, and the reason for refusing, if one is shown."""
    if not shown.startswith(REFUSED):
        return shown, ""
    reason, _, comment = shown.removeprefix(REFUSED).partition(_BEFORE_OWN_COMMENT)
    return comment, reason.replace("¦", "|")
