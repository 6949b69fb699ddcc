"""Asking backends to do what the database says should be. Every call is safe to repeat."""

import logging
import time
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from functools import partial
from typing import cast

from django.db import transaction
from django.db.models import Q

from budgets.locking import lock_pool
from gpuportal.core import clock
from gpuportal.core.background import wake_dispatcher
from scheduling.backends.protocol import Backend, BackendError, LaunchRefused, Notice, Observation
from scheduling.backends.submissions import Gatekeeper, Intake, Submission
from scheduling.connections import backend_of
from scheduling.models import Cluster, Job, Run

from .clock_steps import ClockReading
from .launches import launch_of
from .lease import Lease

logger = logging.getLogger(__name__)

# What is left over after this long waits for the next cycle, so that a slow engine cannot outlast the lease.
LONGEST_S = 10

Errand = Callable[[], object]


def act(
    cluster: Cluster,
    observation: Observation,
    refusals: Mapping[Submission, str],
    lease: Lease,
    reading: ClockReading,
) -> None:
    deadline = time.monotonic() + LONGEST_S
    if not lease.renew():
        return
    with _left_for_next_cycle(cluster):
        for subject, errand in _errands(cluster, observation, refusals):
            # By a clock that has just been set, a grace would seem to be over.
            if time.monotonic() > deadline or not reading.still_holds():
                return
            with _left_for_next_cycle(subject):
                errand()


@contextmanager
def _left_for_next_cycle(subject: object) -> Iterator[None]:
    """One run's trouble, or one cluster's, must not hold up the rest."""
    try:
        yield
    except Exception as error:
        logger.warning("Cannot act on %s: %s", subject, error, exc_info=not isinstance(error, BackendError))


def _errands(
    cluster: Cluster, observation: Observation, refusals: Mapping[Submission, str]
) -> Iterator[tuple[object, Errand]]:
    """The most urgent first."""
    backend, intake = backend_of(cluster), observation.intake
    gatekeeper = cast(Gatekeeper, backend)
    if intake and intake.unheld:
        yield cluster, partial(gatekeeper.hold, intake.unheld)

    to_stop = Q(kill_at__isnull=False) & (Q(notice_sent=False) | Q(kill_at__lte=clock.now()))
    unfinished = cluster.runs.live().filter(Q(kill_at=None, launched=False) | to_stop)
    runs = unfinished.select_related("job__owner", "job__pool", "cluster")
    for run in sorted(runs, key=lambda run: (run.kill_at is None, run.pk)):
        yield run, partial(_start_or_stop, run, backend, observation)

    for run in cluster.runs.filter(needs_clean_up=True).select_related("job").order_by("-id"):
        yield run, partial(_clean_up, run, backend, intake)
    if intake:
        ended = cluster.jobs.filter(in_engine=True).exclude(state__in=Job.OPEN)
        yield cluster, partial(gatekeeper.withdraw, list(ended.values_list("submission_id", flat=True)))
        yield cluster, partial(gatekeeper.show_refusals, refusals)
        queued = cluster.jobs.filter(in_engine=True, state__in=Job.QUEUED)
        is_held = {
            job_id: state == Job.State.HELD for job_id, state in queued.values_list("submission_id", "state")
        }
        for each in intake.submissions:
            if is_held.get(each.id, each.on_hold) != each.on_hold:
                yield each.id, partial(gatekeeper.note_hold, each.id, on_hold=not each.on_hold)


def _start_or_stop(run: Run, backend: Backend, observation: Observation) -> None:
    if run.kill_at is None and run.key not in observation.runs:
        try:
            backend.start(launch_of(run))
        except LaunchRefused as refusal:
            _give_up(run, str(refusal))
    if run.kill_at is not None:
        signal = "" if run.job.notice_signal == Job.Signal.NONE else run.job.notice_signal
        backend.stop(Notice(run.ref, signal, run.kill_at))
        Run.objects.filter(pk=run.pk).update(notice_sent=True)


def _clean_up(run: Run, backend: Backend, intake: Intake | None) -> None:
    job = run.job
    if (
        intake
        and job.in_engine
        and job.is_queued
        and all(each.id != job.submission_id for each in intake.submissions)
    ):
        cast(Gatekeeper, backend).requeue(job.submission_id)
    backend.clean_up(run.ref)
    Run.objects.filter(pk=run.pk).update(needs_clean_up=False)


@transaction.atomic
def _give_up(run: Run, error: str) -> None:
    """A run that is stopped before it started has failed to start, and ends as all such runs do."""
    lock_pool(run.job.pool_id)
    run.refresh_from_db()
    run.error = error
    if not run.stop:
        run.give_notice(Run.Stop.FAILED_START, now=clock.now(), kill_at=clock.now())
    wake_dispatcher(run.job.pool_id)
