"""Moving the end of a live run's protection. Hold the pool's lock."""

from datetime import datetime

from budgets.services import charging
from gpuportal.core import audit
from gpuportal.core.clock import format_moment, now
from gpuportal.core.models import User
from scheduling.models import JobEvent, Run

from .lifecycle import record_event

# The map reads these back, to show a past moment with the protection that the run then had.
AUDIT_ACTIONS = ("job.extend_slice", "job.change_protection")


def protect_until(run: Run, until: datetime, *, why: str, actor: User | None = None) -> None:
    was, run.slice_ends_at = run.slice_ends_at, until
    run.save(update_fields=["slice_ends_at"])
    action = "job.extend_slice" if actor else "job.change_protection"
    audit.record(action, run.job, actor=actor, run=run.pk, was=was, slice_ends_at=until)
    if until < was:
        charging.shorten_set_aside(run.pk, slice_ends_at=until)
    state = f"protected until {format_moment(until)}" if until > now() else "no longer protected"
    record_event(run.job, JobEvent.Kind.PROTECTION, f"{why} It is {state}.", run=run, actor=actor)
