"""Reading a run's log on someone's behalf."""

import re
from collections.abc import Iterator

from gpuportal import limits
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User

from .access import may_read
from .backends.protocol import BackendError, LogChunk
from .connections import backend_of
from .models import Run

_COLOUR_CODES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")


def read_log(*, actor: User, run: Run, rank: int = 0, start: int | None = None) -> LogChunk:
    """From the byte `start` on, or else the end of the log."""
    require(may_read(actor, run.job), "A log is for its project's members and managers, and for on-call.")
    if not 0 <= rank < len(run.placement):
        raise Refused(f"This run's ranks are 0 to {len(run.placement) - 1}.", field="rank")
    try:
        return backend_of(run.cluster).read_log(run.ref, rank=rank, start=start)
    except BackendError as error:
        raise Conflict(f"The log cannot be read now: {error}") from error


def whole_log(*, actor: User, run: Run, rank: int = 0) -> Iterator[str]:
    """Piece by piece, and of a very long one only the end. A refusal comes before the first piece."""
    end, backend = read_log(actor=actor, run=run, rank=rank).end, backend_of(run.cluster)

    def pieces(start: int) -> Iterator[str]:
        while start < end and (chunk := backend.read_log(run.ref, rank=rank, start=start)).text:
            yield chunk.text
            start = chunk.end

    return pieces(max(0, end - limits.LOG_BYTES))


def without_colours(text: str) -> str:
    return _COLOUR_CODES.sub("", text)
