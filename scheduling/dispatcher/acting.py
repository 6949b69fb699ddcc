"""Asking backends to do what the database says should be. Every call is safe to repeat."""

import logging
from collections.abc import Sequence

from django.db import transaction
from django.db.models import Q

from budgets.locking import lock_pool
from gpuportal.core import clock
from gpuportal.core.background import wake_dispatcher
from scheduling.access import why_no_commands
from scheduling.backends.protocol import Backend, Launch, LaunchRefused, Notice, Observation, Rank
from scheduling.built_in import BUILT_IN
from scheduling.connections import backend_of
from scheduling.models import Job, Run

from .inventory import Sighting

logger = logging.getLogger(__name__)


def act(sightings: Sequence[Sighting]) -> None:
    for sighting in sightings:
        if sighting.observation is None:
            continue
        backend = backend_of(sighting.cluster)
        unfinished = Q(kill_at=None, launched=False) | Q(kill_at__isnull=False, notice_sent=False)
        for run in sighting.cluster.runs.live().filter(unfinished).select_related("job__owner", "job__pool"):
            try:
                _act_on(run, backend, sighting.observation)
            except Exception:
                # One run's trouble must not hold up the rest. The next cycle tries again.
                logger.exception("Cannot act on %s", run)


def _act_on(run: Run, backend: Backend, observation: Observation) -> None:
    if run.kill_at is None and run.key not in observation.runs:
        try:
            backend.start(_launch(run))
        except LaunchRefused as refusal:
            _give_up(run, str(refusal))
    if run.kill_at is not None:
        signal = "" if run.job.notice_signal == Job.Signal.NONE else run.job.notice_signal
        backend.stop(Notice(run.key, signal, run.kill_at))
        Run.objects.filter(pk=run.pk).update(notice_sent=True)


def _launch(run: Run) -> Launch:
    job = run.job
    # Checked again here because trust can be withdrawn, or the mode changed, while a job waits.
    if not job.built_in and (refusal := why_no_commands(job.owner, job.pool)):
        raise LaunchRefused(refusal)

    gpus = [holding.gpu for holding in run.holdings.select_related("gpu__node").order_by("id")]
    nodes = dict.fromkeys(gpu.node for gpu in gpus)
    return Launch(
        key=run.key,
        job_key=run.job_key,
        run_number=run.number,
        command=BUILT_IN[job.built_in].command if job.built_in else job.command,
        working_directory=job.working_directory,
        environment=job.environment,
        ranks=[Rank(node.name, [gpu.uuid for gpu in gpus if gpu.node == node]) for node in nodes],
        unix_account=job.owner.unix_account,
        built_in=bool(job.built_in),
    )


@transaction.atomic
def _give_up(run: Run, error: str) -> None:
    """Stopping a run that never started makes the backend report a failed start, so it ends as all do."""
    lock_pool(run.job.pool_id)
    run.refresh_from_db()
    run.error = error
    if not run.stop:
        run.give_notice(Run.Stop.FAILED_START, now=clock.now(), kill_at=clock.now())
    wake_dispatcher(run.job.pool_id)
