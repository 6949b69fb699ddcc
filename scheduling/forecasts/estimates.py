"""When would it start? Pages store the question, and a worker answers by running the planner forward."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from django.db.models import Q

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.amounts import format_gpus
from gpuportal.core.background import run_after_commit
from gpuportal.core.clock import from_seconds
from gpuportal.core.durations import format_duration

from .models import Estimate, Forecast, Job, PoolSettings
from .planner import snapshot as planner
from .simulator.forecast import forecast
from .snapshots import Hardware, take_snapshot
from .waiting import Outlook

# An answer is shown for KEPT, and a newer one is asked for once it is FRESH old.
FRESH = timedelta(seconds=20)
KEPT = timedelta(minutes=2)
MOST_UNANSWERED = 100
# A forecast costs seconds, and a waiting job's page may stay open for hours. So its answers last longer by
# this part of the wait that they foresee.
PART_OF_WAIT, LONGEST_EXTRA = 0.05, timedelta(minutes=30)


@dataclass(frozen=True)
class Alternative:
    """A change that might start a waiting job sooner."""

    change: str
    outlook: Outlook | None


def estimate(job: Job) -> Outlook | None:
    """For a draft or a waiting job. None until a worker has answered, so ask again in a moment."""
    return _ask(job.pool_id, Hardware(job.pool).job(job))


def alternatives(job: Job) -> list[Alternative]:
    planned = Hardware(job.pool).job(job)
    return [
        Alternative(change, _ask(job.pool_id, dataclasses.replace(planned, **fields)))
        for change, fields in _changes(job, job.pool.settings)
    ]


def answer(estimate_id: int) -> None:
    question = Estimate.objects.filter(
        pk=estimate_id, answered_at=None, asked_at__gt=clock.now() - KEPT
    ).first()
    if question is None:
        return
    snapshot = take_snapshot(question.pool, clock.now())
    job = _loaded_job(question.question, snapshot.now)
    if any(run.job.id == job.id for run in snapshot.runs):
        return
    if job not in snapshot.waiting:
        snapshot = dataclasses.replace(
            snapshot,
            waiting=[*(other for other in snapshot.waiting if other.id != job.id), job],
            reservations=[kept for kept in snapshot.reservations if kept.job != job.id],
        )
    outlook = forecast(snapshot, only=job.id)
    Estimate.objects.filter(pk=estimate_id).update(
        answered_at=clock.now(),
        starts_at=from_seconds(outlook.starts[job.id]) if job.id in outlook.starts else None,
        looked_until=from_seconds(outlook.looked_until),
    )


def forecast_queue(pool: Pool) -> None:
    """Store when each of a pool's waiting jobs should start."""
    now = clock.now()
    snapshot = take_snapshot(pool, now)
    outlook = forecast(snapshot)
    starts = {job.id: outlook.starts.get(job.id) for job in snapshot.waiting}
    Forecast.objects.update_or_create(
        pool=pool,
        defaults={"made_at": now, "starts": starts, "looked_until": from_seconds(outlook.looked_until)},
    )


def forget_old_estimates() -> None:
    expired_at = clock.now() - KEPT
    lasts_no_longer = Q(question__id=0) | Q(answered_at=None) | Q(asked_at__lt=expired_at - LONGEST_EXTRA)
    Estimate.objects.filter(lasts_no_longer, asked_at__lt=expired_at).delete()


def _changes(job: Job, settings: PoolSettings) -> Iterator[tuple[str, dict[str, Any]]]:
    if job.gpus > 1:
        yield f"With {format_gpus(job.gpus // 2)}", {"gpus": job.gpus // 2}
    # The longest slice that still counts as quick is the most useful shorter one.
    is_above_quick = job.slice_s > settings.quick_max_slice_s >= settings.min_slice_s
    shorter = settings.quick_max_slice_s if is_above_quick else settings.min_slice_s
    if job.funded and shorter < job.slice_s:
        yield f"With a slice of {format_duration(shorter)}", {"slice_s": shorter}
    yield ("As spare", {"funded": False}) if job.funded else ("Funded", {"funded": True})


def _ask(pool_id: int, job: planner.Job) -> Outlook | None:
    now, question = clock.now(), _stored_job(job)
    digest = hashlib.sha256(json.dumps([pool_id, question]).encode()).hexdigest()
    same = Estimate.objects.filter(digest=digest).order_by("-id")
    asked = [row for row in same if _age(row) < KEPT]

    # A job's unanswered question is not asked again, or a busy worker would only fall further behind.
    is_fresh = asked and ((job.id and asked[0].answered_at is None) or _age(asked[0]) < FRESH)
    unanswered = Estimate.objects.filter(asked_at__gt=now - KEPT, answered_at=None)
    if not is_fresh and unanswered.count() < MOST_UNANSWERED:
        row = Estimate.objects.create(pool_id=pool_id, question=question, digest=digest)
        run_after_commit("scheduling.forecast_estimate", row.pk)
    return next((Outlook(row.starts_at, row.looked_until) for row in asked if row.looked_until), None)


def _age(row: Estimate) -> timedelta:
    """Less the extra time that it lasts."""
    foreseen = (row.question["id"] and (row.starts_at or row.looked_until)) or row.asked_at
    return clock.now() - row.asked_at - min(LONGEST_EXTRA, (foreseen - row.asked_at) * PART_OF_WAIT)


def _stored_job(job: planner.Job) -> dict[str, Any]:
    stored = {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in dataclasses.asdict(job).items()
    }
    # A draft joins the queue when its question is answered, so the same draft is the same question.
    return stored if job.id else stored | {"queued_at": None}


def _loaded_job(stored: dict[str, Any], now: int) -> planner.Job:
    fields: dict[str, Any] = {
        name: frozenset(value) if isinstance(value, list) else value for name, value in stored.items()
    }
    fields["queued_at"] = stored["queued_at"] or now
    return planner.Job(**fields)
