"""Runs turn spare when their budget ends, and funded again when there is a new one."""

from collections import Counter
from collections.abc import Sequence
from datetime import datetime

from budgets.models import Pool
from budgets.purses import Purse, load_purses
from budgets.services import charging
from gpuportal.core.models import Notification
from gpuportal.core.notifications import notify
from scheduling.models import Job, Run

from .containing import contained


def update_funding(pool: Pool, runs: Sequence[Run], now: datetime) -> None:
    """Metering has already decided who stopped paying, and when. This tells their owners."""
    purses = load_purses(pool, now)
    spoken_for: Counter[int] = Counter()
    for run in runs:
        job, purse = run.job, purses[run.job.project_id]
        if run.funded and run.pk not in purse.intervals:
            with contained(run, "stop funding"):
                _set_funded(run, False)
                text = f"{job.project} has no free hours left in {pool}, so {job} now runs as spare."
                tell_unfunded(job, text)
        elif job.funded and not run.funded and not run.kill_at:
            if purse.free_balance - spoken_for[job.project_id] < job.set_aside:
                continue
            spoken_for[job.project_id] += job.set_aside
            with contained(run, "fund"):
                # It gets no slice: others may have been promised these GPUs while it was spare.
                start_charging(purse, run, slice_ends_at=now)
                _set_funded(run, True)


def start_charging(purse: Purse, run: Run, *, slice_ends_at: datetime) -> None:
    job = run.job
    charging.start_charging(
        purse,
        project=job.project,
        run_id=run.pk,
        user_id=job.owner_id,
        gpus=job.gpus,
        slice_ends_at=slice_ends_at,
        grace_s=job.grace_s,
    )


def tell_unfunded(job: Job, what_happened: str) -> None:
    text = f"{what_happened} A spare run is free, and yields at any time."
    notify([job.owner], Notification.Kind.JOB_UNFUNDED, text, link=job.get_absolute_url())


def _set_funded(run: Run, funded: bool) -> None:
    run.funded = funded
    run.save(update_fields=["funded"])
