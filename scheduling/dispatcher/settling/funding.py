"""Runs turn spare when their budget ends, and funded again when there is a new one."""

from collections import defaultdict
from datetime import datetime

from django.db.models import Exists, OuterRef, Q

from budgets.accounting.funds import ProjectFunds, load_funds
from budgets.models import FundedInterval, Pool
from budgets.services import charging
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import notify
from scheduling.bookings.prospects import prospect_of
from scheduling.dispatcher.error_isolation import isolating_errors
from scheduling.jobs.change_protection import protect_until
from scheduling.jobs.lifecycle import record_event
from scheduling.jobs.protection import protection_of
from scheduling.models import Job, JobEvent, Run
from scheduling.planner.ordering.balance import funded_again, set_aside
from scheduling.planner.snapshot import Settings
from scheduling.selectors.snapshots import UNPLANNED_FIELDS


def update_funding(pool: Pool, settings: Settings, now: datetime) -> None:
    """Mark runs as spare if metering has stopped charging them, and as funded if hours are back."""
    is_charged = Exists(FundedInterval.objects.filter(run_id=OuterRef("pk"), ends_at=None))
    unpaid = Q(~is_charged, funded=True, booking=None) | Q(funded=False, job__funded=True, kill_at=None)
    runs = Run.objects.live().filter(unpaid, cluster__pool=pool).select_related("job").order_by("id")
    costs_by_project: dict[int, dict[Run, int]] = defaultdict(dict)
    for run in runs.defer(*(f"job__{field}" for field in UNPLANNED_FIELDS)):
        job = run.job
        if run.funded:
            with isolating_errors(run, "stop funding"):
                _set_funded(run, False, f"{job.project} has no free hours left, so it runs as spare.")
                if run.slice_ends_at > now:
                    protect_until(run, now, why="Its budget has run out.")
                text = f"{job.project} has no free hours left in {pool}, so {job} now runs as spare."
                tell_unfunded(job, text)
        else:
            covered_s = protection_of(job, settings).covered_s
            costs_by_project[job.project_id][run] = set_aside(job.gpus, covered_s, job.grace_s)

    funds_by_project = load_funds(pool, now) if costs_by_project else {}
    for project_id, costs in costs_by_project.items():
        project_funds = funds_by_project[project_id]
        for run in funded_again(costs, project_funds.free_balance):
            with isolating_errors(run, "fund"):
                # The run gets no new slice, since its GPUs may have been promised to others while it was
                # spare. If they were not, the planner protects an uninterrupted run again.
                start_charging(project_funds, run, slice_ends_at=now)
                _set_funded(run, True, f"{run.job.project} has hours again, and pays for it from now on.")


def start_charging(project_funds: ProjectFunds, run: Run, *, slice_ends_at: datetime) -> None:
    job = run.job
    charging.start_charging(
        project_funds,
        project=job.project,
        run_id=run.pk,
        user_id=job.owner_id,
        gpus=job.gpus,
        slice_ends_at=slice_ends_at,
        grace_s=job.grace_s,
    )


def tell_unfunded(job: Job, what_happened: str) -> None:
    text = f"{what_happened} A spare run is free, and yields at any time."
    if prospect := prospect_of(job):
        text += f" {prospect.sentence}"
    notify([job.owner], Notification.Kind.JOB_UNFUNDED, text, link=job.get_absolute_url())


def _set_funded(run: Run, funded: bool, note: str) -> None:
    run.funded = funded
    run.save(update_fields=["funded"])
    record_event(run.job, JobEvent.Kind.FUNDING, note, run=run)
