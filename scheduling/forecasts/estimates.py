"""When would it start? Pages store the question, and a worker answers by running the planner forward."""

import dataclasses
import hashlib
import json
from collections.abc import Iterator
from copy import copy
from dataclasses import dataclass
from datetime import datetime, timedelta
from typing import Any

from django.db.models import Max, Q
from django.db.models.functions import Coalesce

from budgets.models import Pool, version_of
from gpuportal.core import clock
from gpuportal.core.background import run_after_commit
from gpuportal.core.changes import assign
from gpuportal.core.clock import from_seconds
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.durations import format_duration
from scheduling.explanations.obstacles import name_obstacles
from scheduling.explanations.waiting import Outlook, has_no_date
from scheduling.models import Estimate, Forecast, Job, PoolSettings, Run
from scheduling.planner import plan
from scheduling.planner import snapshot as planner
from scheduling.planner.decisions import Why
from scheduling.selectors.snapshots import Hardware, take_snapshot
from scheduling.simulator.forecasting.own_process import forecast_in_own_process

from .known_changes import changes_ahead

# An answer is shown for KEPT, and a newer one is asked for once it is FRESH old.
FRESH = timedelta(seconds=20)
KEPT = timedelta(minutes=2)
# Shorter limits for a draft's answer once a run has started or ended, since its owner is about to submit.
OVERTAKEN_FRESH, OVERTAKEN_KEPT = timedelta(seconds=5), timedelta(seconds=10)
MOST_UNANSWERED = 100
# Even with no change: the longer a run goes on, the longer it is guessed to last.
FORECAST_KEPT = timedelta(minutes=2)
# A forecast takes seconds to compute, and a waiting job's page may stay open for hours. So its answer is kept
# longer, by this fraction of the predicted wait, up to LONGEST_EXTRA.
PART_OF_WAIT, LONGEST_EXTRA = 0.05, timedelta(minutes=30)


@dataclass(frozen=True)
class Alternative:
    """A change that might start a waiting job sooner."""

    change: str
    outlook: Outlook | None


def estimate(job: Job) -> Outlook | None:
    """When a draft or a waiting job should start. None until a worker has answered, so ask again soon."""
    return _ask(job, Hardware(job.pool))


def alternatives(job: Job) -> list[Alternative]:
    if job.waits_for or not job.gpus:
        return []  # no other size or slice would end that wait
    hardware = Hardware(job.pool)
    return [
        Alternative(change, _ask(_changed(job, fields), hardware))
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
    if known := next((each for each in snapshot.waiting if each.id == job.id), None):
        job = dataclasses.replace(
            job, promised_elsewhere=known.promised_elsewhere, funded_elsewhere=known.funded_elsewhere
        )
    if job != known:
        snapshot = dataclasses.replace(
            snapshot,
            waiting=[*(other for other in snapshot.waiting if other.id != job.id), job],
            reservations=[kept for kept in snapshot.reservations if kept.job != job.id],
        )
    row = Estimate.objects.filter(pk=estimate_id)
    if obstacle := _undated_waits(question.pool, snapshot).get(job.id):
        row.update(answered_at=clock.now(), looked_until=from_seconds(snapshot.now), obstacle=obstacle)
        return
    outlook = forecast_in_own_process(snapshot, changes_ahead(question.pool, snapshot), only=job.id)
    row.update(
        answered_at=clock.now(),
        starts_at=from_seconds(outlook.starts[job.id]) if job.id in outlook.starts else None,
        latest_at=from_seconds(outlook.latest[job.id]) if job.id in outlook.latest else None,
        looked_until=from_seconds(outlook.looked_until),
    )


def forecast_queue(pool: Pool) -> None:
    """Store when each of a pool's waiting jobs should start, unless nothing has changed since last time."""
    now, version = clock.now(), version_of(pool.pk)
    if _is_current(pool, version, now):
        return
    snapshot = take_snapshot(pool, now)
    outlook = forecast_in_own_process(snapshot, changes_ahead(pool, snapshot))
    # Leave out jobs whose wait has no date, or they would show "not for days" just after the obstacle goes.
    undated = _undated_waits(pool, snapshot)
    stored = {
        "made_at": now,
        "version": version,
        "starts": {job.id: outlook.starts.get(job.id) for job in snapshot.waiting if job.id not in undated},
        "latest": outlook.latest,
        "looked_until": from_seconds(outlook.looked_until),
    }
    Forecast.objects.update_or_create(pool=pool, defaults=stored)


def forget_old_estimates() -> None:
    expired_at = clock.now() - KEPT
    lasts_no_longer = Q(question__id=0) | Q(answered_at=None) | Q(asked_at__lt=expired_at - LONGEST_EXTRA)
    Estimate.objects.filter(lasts_no_longer, asked_at__lt=expired_at).delete()


def _is_current(pool: Pool, version: int, now: datetime) -> bool:
    last = Forecast.objects.filter(pool=pool, version=version, made_at__range=(now - FORECAST_KEPT, now))
    if not (made_at := last.values_list("made_at", flat=True).first()):
        return False
    # A job whose back-off ends joins the queue with no change to the pool.
    joined = Job.objects.filter(Job.could_start(now), Job.naming(pool.pk), not_before__gt=made_at)
    return not joined.exists()


def _undated_waits(pool: Pool, snapshot: planner.Snapshot) -> dict[int, Why]:
    waits = name_obstacles(pool, snapshot, plan(snapshot)).waits
    return {job_id: reason.why for job_id, reason in waits.items() if has_no_date(reason)}


def _changes(job: Job, settings: PoolSettings) -> Iterator[tuple[str, dict[str, Any]]]:
    if job.gpus > 1:
        yield f"With {format_gpus(job.gpus // 2)}", {"gpus": job.gpus // 2}
    # The longest slice that still counts as quick is the most useful shorter one.
    protection = job.protection
    is_above_quick = protection.seconds > settings.quick_max_slice_s >= settings.min_slice_s
    slices = {settings.quick_max_slice_s if is_above_quick else settings.min_slice_s}
    if protection.is_uninterrupted:
        slices.add(settings.usual_slice_s)
    for slice_s in sorted(slices, reverse=True):
        if job.funded and slice_s < protection.seconds:
            yield f"With a slice of {format_duration(slice_s)}", {"slice_s": slice_s, "lost_run_s": 0}
    yield ("As spare", {"funded": False}) if job.funded else ("Funded", {"funded": True})


def _changed(job: Job, fields: dict[str, Any]) -> Job:
    changed = copy(job)
    assign(changed, fields, allowed=fields)
    return changed


def _ask(job: Job, hardware: Hardware) -> Outlook | None:
    now, pool_id, question = clock.now(), job.pool_id, _stored_job(hardware.job(job))
    # Answers can last half an hour, so the key includes the open clusters: a pause or hand-back changes it.
    digest = hashlib.sha256(json.dumps([pool_id, hardware.open_clusters, question]).encode()).hexdigest()
    same = Estimate.objects.filter(digest=digest).order_by("-id")
    asked = [row for row in same if _age(row) < KEPT]
    changed_at = _last_change_of_runs(pool_id) if asked and not job.pk else None
    if changed_at:
        asked = [
            row
            for row in asked
            if row.asked_at >= changed_at or now - (row.answered_at or now) < OVERTAKEN_KEPT
        ]
    is_overtaken = asked and changed_at and asked[0].answered_at and asked[0].asked_at < changed_at
    fresh = OVERTAKEN_FRESH if is_overtaken else FRESH

    # A job's unanswered question is not asked again, or a busy worker would only fall further behind.
    is_fresh = asked and ((job.pk and asked[0].answered_at is None) or _age(asked[0]) < fresh)
    unanswered = Estimate.objects.filter(asked_at__gt=now - KEPT, answered_at=None)
    if not is_fresh and unanswered.count() < MOST_UNANSWERED:
        row = Estimate.objects.create(pool_id=pool_id, question=question, digest=digest)
        run_after_commit("scheduling.forecast_estimate", row.pk)
    answers = (
        Outlook(row.starts_at, row.looked_until, row.latest_at, Why(row.obstacle) if row.obstacle else None)
        for row in asked
        if row.looked_until
    )
    return next(answers, None)


def _last_change_of_runs(pool_id: int) -> datetime | None:
    lately = Run.objects.filter(Q(ended_at=None) | Q(ended_at__gt=clock.now() - KEPT), cluster__pool=pool_id)
    return lately.aggregate(at=Max(Coalesce("ended_at", "started_at")))["at"]


def _age(row: Estimate) -> timedelta:
    """The estimate's age, less the extra time that it is kept for a long wait: see PART_OF_WAIT."""
    foreseen = (row.question["id"] and (row.starts_at or row.looked_until)) or row.asked_at
    return clock.now() - row.asked_at - min(LONGEST_EXTRA, (foreseen - row.asked_at) * PART_OF_WAIT)


def _stored_job(job: planner.Job) -> dict[str, Any]:
    stored = {
        name: sorted(value) if isinstance(value, frozenset) else value
        for name, value in dataclasses.asdict(job).items()
    }
    # A draft's `queued_at` is set only when it is answered, so that identical drafts share one estimate.
    return stored if job.id else stored | {"queued_at": None}


def _loaded_job(stored: dict[str, Any], now: int) -> planner.Job:
    fields: dict[str, Any] = {
        name: frozenset(value) if isinstance(value, list) else value for name, value in stored.items()
    }
    fields["queued_at"] = stored["queued_at"] or now
    return planner.Job(**fields)
