"""Printing a job's log as it comes, with remarks on how the job stands."""

from collections.abc import Iterable

from gpuportal.client import Conflict, Job, LogChunk, PortalError
from gpuportal.client.connection import Json

from .commands.jobs import describe_wait
from .output import say, show_log

ENDED_BADLY = 125


class Remarks:
    """Says how things stand, but only when that has changed."""

    def __init__(self) -> None:
        self._last: object = None

    def make(self, text: str, *, about: object = None) -> None:
        if (about or text) != self._last:
            self._last = about or text
            say(f"[{text}]")

    def on_waiting(self, job: Job) -> None:
        # The sentence has figures that change every second, so go by its cause.
        if (wait := job.raw["wait"]) and (wait["reason"] or job.state == "held" or _is_blocked(wait)):
            where = f"In {wait['pool']}: " if wait.get("pool") else ""
            self.make(where + describe_wait(job.raw), about=wait["reason"] and wait["reason"]["why"])

    def on_trouble(self, trouble: PortalError) -> None:
        is_the_portals = not isinstance(trouble, Conflict)
        self.make("The portal does not answer. Trying again." if is_the_portals else str(trouble))


def _is_blocked(wait: Json) -> bool:
    return bool(wait["waits_for"]) and wait["waits_for"]["kind"] in ("parent", "failed_parent", "sweep_limit")


def print_log(chunks: Iterable[LogChunk]) -> None:
    for chunk in chunks:
        if chunk.lost_bytes:
            say(f"[{chunk.lost_bytes:,} bytes of the log are no longer kept]")
        if chunk.text:
            show_log(chunk.text)
        else:
            say(f"[Run {chunk.run} begins.]")


def follow(job: Job, *, run: int, rank: int = 0) -> int:
    """Return the exit code. A job outlives a restart of the portal, and so does this."""
    remarks = Remarks()
    try:
        print_log(job.follow_log(run, rank=rank, on_look=remarks.on_waiting, on_trouble=remarks.on_trouble))
    except Conflict as log_is_gone:
        remarks.on_trouble(log_is_gone)
    except KeyboardInterrupt:
        say(f"\nThe job carries on. Use `gpuportal logs -f {job.id}`, or `gpuportal cancel {job.id}`.")
        raise
    return report_end(job)


def report_end(job: Job) -> int:
    say(f"[{job.summary}]")
    return 0 if job.succeeded else job.exit_code or ENDED_BADLY
