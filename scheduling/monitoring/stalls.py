"""A gang that hangs, as on a dead link, keeps its GPUs busy. Only its log shows that it has stopped."""

import logging

from django.db import transaction

from gpuportal.core import audit, clock
from gpuportal.core.background import for_each
from gpuportal.core.lib.durations import format_duration
from scheduling.backends.protocol import BackendError
from scheduling.connections import backend_of
from scheduling.models import Run

from .alerts import alert

logger = logging.getLogger(__name__)


def look_for_stalled_logs() -> None:
    runs = Run.objects.live().filter(launched=True, kill_at=None, cluster__error="", job__gpus__gt=1)
    watched = runs.exclude(job__pool__settings__log_stall_s=0).select_related(
        "job__pool__settings", "cluster"
    )
    for_each([run for run in watched if run.is_gang], _look_at)


def _look_at(run: Run) -> None:
    try:
        _compare(run, backend_of(run.cluster).read_log(run.ref, limit=1).end)
    except BackendError as error:
        logger.warning("Cannot read the log of %s: %s", run, error)  # unknown is not stalled


@transaction.atomic
def _compare(run: Run, size: int) -> None:
    now, stored = clock.now(), Run.objects.filter(pk=run.pk)
    if size != run.log_size:
        stored.update(log_size=size, log_grew_at=now)
    # A job that has never written a line, or logs elsewhere, cannot be told to have stopped.
    elif run.log_grew_at and clock.seconds_between(run.log_grew_at, now) >= run.job.pool.settings.log_stall_s:
        silence = format_duration(clock.seconds_between(run.log_grew_at, now), most_units=2)
        stored.update(log_grew_at=None)  # so that it is told once, until the log grows again
        text = f"The log of {run.job}, a gang of {len(run.placement)} nodes, has not grown for {silence}."
        alert(text, link=run.job.get_absolute_url())
        audit.record("job.log_stalled", run.job, actor=None, run=run.number)
