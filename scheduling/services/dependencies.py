"""Letting a job or a sweep go ahead without its parents."""

from django.db import transaction

from gpuportal.core import audit
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.models import User
from scheduling.dependencies.declaring import refs_named
from scheduling.dependencies.progress import latest_tries, parents_of
from scheduling.dependencies.refs import Ref
from scheduling.dependencies.review import review
from scheduling.models import Dependency, Job, Sweep

from .jobs import locked_job, tell_owner


@transaction.atomic
def stop_waiting(*, actor: User, child: Job | Sweep, parent: str = "") -> None:
    """Stop waiting for one parent, such as `12` or `sweep:3`, or else for all."""
    job = locked_job(actor, child if isinstance(child, Job) else child.jobs.earliest("id"))
    if job.sweep and isinstance(child, Job):
        raise Refused(f"{job} waits together with the rest of {job.sweep}. Stop the sweep's waiting.")
    unmet = [each.dependency for each in parents_of([job.ref])[job.ref] if not each.is_met]
    if parent:
        meant = {_first_try_of(ref) for ref in refs_named(parent, field="parent")}
        unmet = [each for each in unmet if each.parent in meant]
    if not (unmet and latest_tries([job.ref]).filter(state__in=Job.QUEUED, run_count=0).exists()):
        raise Conflict(f"{child} does not wait for {parent[:40] or 'any other job'}.")
    Dependency.objects.filter(pk__in=[each.pk for each in unmet]).update(is_waived=True)
    review([job.ref])
    action = f"{child._meta.model_name}.stop_waiting"
    audit.record(action, child, actor=actor, parents=[str(each.parent) for each in unmet])
    tell_owner(job, actor, f"let {child} stop waiting for other jobs")


def _first_try_of(ref: Ref) -> Ref:
    job = Job.objects.filter(pk=ref.id).only("first_try").first() if ref.job_id else None
    return Ref(job.first_try_or_own_id) if job else ref
