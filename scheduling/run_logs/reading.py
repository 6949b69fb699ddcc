"""Reading a run's log on someone's behalf."""

from collections.abc import Iterator

from django.utils.formats import date_format
from django.utils.timezone import localdate

from gpuportal import limits
from gpuportal.core.encryption import Unreadable
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User
from scheduling.backends.log_text import LONGEST_CHARACTER_BYTES
from scheduling.backends.protocol import BackendError, LogChunk
from scheduling.connections import backend_of
from scheduling.jobs.variables import stored_masks
from scheduling.models import Run
from scheduling.permissions import require_reader
from scheduling.retention.summary import summary_of

from .interactive import without_tokens
from .masks import LONGEST_PIECE, Mask, masked, undecided_tail


def read_log(*, actor: User, run: Run, rank: int = 0, start: int | None = None) -> LogChunk:
    """From the byte `start` on, or else the end of the log."""
    log = _Log(actor, run, rank)
    try:
        return log.read(start)
    except BackendError as error:
        raise Conflict(f"The log cannot be read now: {error}") from error


def whole_log(*, actor: User, run: Run, rank: int = 0) -> Iterator[str]:
    """Piece by piece, and of a very long one only the end. A refusal comes before the first piece."""
    end, log = read_log(actor=actor, run=run, rank=rank).end, _Log(actor, run, rank)

    def pieces(start: int) -> Iterator[str]:
        while start < end and (chunk := log.read(start)).end > start:
            yield chunk.text
            start = chunk.end

    return pieces(max(0, end - limits.LOG_BYTES))


class _Log:
    """One rank's log, with its job's secrets masked and, for all but its owner, tokens in addresses."""

    def __init__(self, reader: User, run: Run, rank: int) -> None:
        require_reader(reader, run.job)
        if not 0 <= rank < len(run.placement):
            raise Refused(f"This run's ranks are 0 to {len(run.placement) - 1}.", field="rank")
        if (left := summary_of(run.job)) and left.logs_removed_at:
            raise Conflict(
                f"This log was removed on {date_format(localdate(left.logs_removed_at))}, because of its age."
            )
        self._run, self._rank, self._backend = run, rank, backend_of(run.cluster)
        self._is_owner = reader.pk == run.job.owner_id
        self._masks: list[Mask] = []
        try:
            self._masks = stored_masks(run.job.encrypted_log_masks)
        except Unreadable:
            why = "The portal's secret key has changed, so the secrets in this log cannot be masked."
            require(self._is_owner, f"{why} It is for its owner alone.")

    def read(self, start: int | None) -> LogChunk:
        chunk = self._unmasked(start)
        if not chunk.text or (self._is_owner and not self._masks):
            return chunk
        before = self._text_before(chunk.start)
        tail = undecided_tail(before + chunk.text, self._masks)[-len(chunk.text) :]
        if tail and self._run.ended_at and not self._unmasked(chunk.end).text:
            tail = ""  # nothing will follow
        text = masked(chunk.text.removesuffix(tail), self._masks, before=before)
        if not self._is_owner:
            text = without_tokens(text, before=before)
        return LogChunk(text, chunk.start, chunk.end - len(tail.encode()))

    def _text_before(self, offset: int) -> str:
        """Enough to hold the first part of a secret that goes on past the offset."""
        if not offset:
            return ""
        earlier = self._unmasked(max(0, offset - LONGEST_PIECE * LONGEST_CHARACTER_BYTES))
        return earlier.output[: max(0, offset - earlier.start)].decode(errors="replace")

    def _unmasked(self, start: int | None) -> LogChunk:
        return self._backend.read_log(self._run.ref, rank=self._rank, start=start)
