"""How much longer a run could be protected, for the form that asks for it."""

from bisect import bisect_left
from dataclasses import dataclass
from datetime import datetime, timedelta

from gpuportal.core import clock
from gpuportal.core.lib.durations import LONGEST_S, format_duration
from scheduling.explanations.sentences import Explainer
from scheduling.models import Run
from scheduling.planner import refusal_to_extend
from scheduling.selectors.snapshots import take_snapshot

STEP_S = 60
# Allows for the time spent on the form, so that the suggestion is still granted when it is sent.
TIME_TO_SEND_S = 120


@dataclass(frozen=True)
class Suggestion:
    # None if nothing would be granted.
    by_s: int | None
    # Why `by_s` is less than a whole slice, as a sentence.
    limit: str = ""


def suggested_extension(run: Run) -> Suggestion:
    """Another slice, or as much of one as would be granted now."""
    job, now = run.job, clock.now()
    usual_s = job.slice_s or job.pool.settings.usual_slice_s
    room_s, limit = _room(run, now)
    wanted = Suggestion(usual_s) if usual_s <= room_s else Suggestion(room_s // STEP_S * STEP_S, limit)
    if not wanted.by_s or wanted.by_s < 0:
        return Suggestion(None, limit)

    snapshot = take_snapshot(job.pool, now)
    if not (reason := refusal_to_extend(snapshot, job.pk, wanted.by_s + TIME_TO_SEND_S)):
        return wanted
    shorter = range(STEP_S, wanted.by_s, STEP_S)
    granted = bisect_left(
        shorter, True, key=lambda by_s: bool(refusal_to_extend(snapshot, job.pk, by_s + TIME_TO_SEND_S))
    )
    return Suggestion(
        shorter[granted - 1] if granted else None, Explainer([reason]).refusal_to_extend(reason)
    )


def _room(run: Run, now: datetime) -> tuple[int, str]:
    """The most seconds that the pool's and the engine's limits leave, and which limit that is."""
    job, settings = run.job, run.job.pool.settings
    if run.booking:
        return 0, f"{run.booking} protects it, and ends at {clock.format_moment(run.booking.ends_at)}."
    if not run.protection_s:
        ahead_s = max(0, clock.seconds_between(now, run.slice_ends_at))
        longest = format_duration(settings.max_slice_s)
        return settings.max_slice_s - ahead_s, f"At most {longest} of slice can lie ahead."
    if run.parked_since:
        return 0, "It is parked, and is protected again once its GPUs work."
    longest_s = min(settings.max_limit_s or LONGEST_S, job.engine_limit_s or LONGEST_S)
    protected_until = max(run.slice_ends_at, now + timedelta(seconds=TIME_TO_SEND_S))
    room_s = longest_s - clock.seconds_between(run.started_at, protected_until)
    return room_s, f"It can run uninterrupted for at most {format_duration(longest_s)}."
