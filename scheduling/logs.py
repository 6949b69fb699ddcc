"""Reading a run's log on someone's behalf."""

import re

from gpuportal.core.errors import Refused, require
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
        return backend_of(run.cluster).read_log(run.key, rank=rank, start=start)
    except BackendError as error:
        raise Refused(f"The log cannot be read now: {error}") from error


def without_colours(text: str) -> str:
    return _COLOUR_CODES.sub("", text)
