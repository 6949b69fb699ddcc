"""Submitting and controlling several named steps at once."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.db.models import Min

from gpuportal import limits
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.changes import check_fields
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify
from scheduling.dependencies.declaring import lock_pools, pools_of_parents
from scheduling.dependencies.progress import latest_tries
from scheduling.dependencies.refs import Ref
from scheduling.models import CodeVersion, Job, Pipeline, Step, Sweep
from scheduling.permissions import may_control
from scheduling.pipelines.order import OrderedStep, in_order
from scheduling.several_pools.locks import pools_of

from .code_versions import replace_snapshots
from .job_checks import check_program, check_queue_length
from .jobs import draft_job, lock_to_submit, retry_jobs, store_job
from .sweeps import cancel_open_jobs, draft_sweep, jobs_to_retry, store_sweep, stored_size

Steps = Mapping[str, Mapping[str, Any]]


@dataclass(frozen=True)
class DraftStep:
    step: OrderedStep
    sweep: Sweep | None
    jobs: list[Job]

    @property
    def first(self) -> Job:
        return self.jobs[0]

    @property
    def size(self) -> int:
        return len(self.jobs)

    @property
    def parents(self) -> dict[str, list[str]]:
        """By field: the steps that it names, and then what is outside the pipeline."""
        return {field: [*names, *getattr(self.first, field)] for field, names in self.step.parents.items()}


def draft_pipeline(*, actor: User, steps: Steps, name: str = "") -> tuple[Pipeline, list[DraftStep]]:
    """Each step has what `submit_job` takes or, with `variations`, what `submit_sweep` does."""
    pipeline, ordered = Pipeline(owner=actor, name=name), in_order(steps)
    check_fields(pipeline, but=["owner"])
    check_queue_length(actor, adding=sum(len(terms.get("variations", [0])) for terms in steps.values()))
    drafts, size = [], 0
    for step in ordered:
        drafts.append(_draft_step(actor, step))
        if (size := size + sum(map(stored_size, drafts[-1].jobs))) > limits.SWEEP_BYTES:
            most = limits.format_bytes(limits.SWEEP_BYTES)
            raise Refused(f"A pipeline's commands, directories and labels are at most {most} in all.")
    return pipeline, drafts


def submit_pipeline(*, actor: User, steps: Steps, name: str = "") -> Pipeline:
    """Queue all of the steps, or none."""
    # All checks come before the transaction, which on SQLite keeps every other writer waiting.
    pipeline, drafts = draft_pipeline(actor=actor, steps=steps, name=name)
    count = sum(draft.size for draft in drafts)
    with transaction.atomic():
        # Its own steps need no lock as parents: no dispatcher sees one before it sees all.
        lock_to_submit(actor, pools_of_parents(draft.first for draft in drafts), adding=count)
        pipeline.save()
        stored: dict[str, Ref] = {}
        for draft in drafts:
            ref = stored[draft.step.name] = _store_step(draft, stored)
            pipeline.steps.create(name=draft.step.name, job_id=ref.job_id, sweep_id=ref.sweep_id)
        audit.record("pipeline.submit", pipeline, actor=actor, steps=len(drafts), jobs=count)
    return pipeline


@transaction.atomic
def cancel_pipeline(*, actor: User, pipeline: Pipeline) -> int:
    """Cancel all of its jobs that have not ended, and return how many."""
    require(
        may_control_pipeline(actor, pipeline),
        f"Only its owner, or a manager of all of its projects, can cancel {pipeline}.",
    )
    if not (count := cancel_open_jobs(latest_tries(_locked_steps(pipeline)), actor)):
        raise Conflict(f"All steps of {pipeline} have ended.")
    audit.record("pipeline.cancel", pipeline, actor=actor, jobs=count)
    text = f"{actor} cancelled {pipeline}."
    notify({pipeline.owner} - {actor}, Notification.Kind.JOB_CHANGED, text, link=pipeline.get_absolute_url())
    return count


@transaction.atomic
def retry_pipeline(
    *, actor: User, pipeline: Pipeline, cancelled: bool = False, snapshots: Sequence[CodeVersion] = ()
) -> list[Job]:
    """Submit its failed jobs again, and if asked its cancelled ones. A second call finds none."""
    require(actor.pk == pipeline.owner_id, "Only its owner can submit a pipeline's steps again.")
    steps = _locked_steps(pipeline)
    if tries := retry_jobs(actor, list(jobs_to_retry(steps, cancelled=cancelled))):
        replace_snapshots(actor=actor, jobs=latest_tries(steps), versions=snapshots)
        audit.record("pipeline.retry", pipeline, actor=actor, jobs=len(tries))
    return tries


def may_control_pipeline(user: User, pipeline: Pipeline) -> bool:
    jobs = latest_tries([step.ref for step in pipeline.steps.all()])
    one_of_each_project = jobs.values("project").annotate(first=Min("id")).values("first")
    firsts = Job.objects.filter(pk__in=one_of_each_project).select_related("project").only("owner", "project")
    return all(may_control(user, job) for job in firsts)


def _draft_step(actor: User, step: OrderedStep) -> DraftStep:
    terms = {"name": step.name, **step.terms}
    try:
        if "variations" in terms:
            return DraftStep(step, *draft_sweep(actor=actor, **terms))
        if terms.pop("max_running", None) is not None:
            raise Refused("Only a sweep takes it.", field="max_running")
        job = draft_job(actor=actor, **terms)
        check_program(job)
    except Refused as refusal:
        field = f", {refusal.field.removesuffix('_s')}" if refusal.field else ""
        raise Refused(f"The step {step.name}{field}: {refusal}", field="steps") from refusal
    except PermissionDenied as refusal:
        raise PermissionDenied(f"The step {step.name}: {refusal}") from refusal
    return DraftStep(step, None, [job])


def _store_step(draft: DraftStep, stored: Mapping[str, Ref]) -> Ref:
    for field, names in draft.step.parents.items():
        parents = [*(str(stored[name]) for name in names), *getattr(draft.first, field)]
        for job in draft.jobs:
            setattr(job, field, parents)
    if draft.sweep:
        store_sweep(draft.sweep, draft.jobs)
    else:
        store_job(draft.first)
    return draft.first.ref


def _locked_steps(pipeline: Pipeline) -> list[Ref]:
    refs = [step.ref for step in Step.objects.filter(pipeline=pipeline)]
    pool_ids = pools_of(latest_tries(refs))
    lock_pools(pool_ids)
    for pool_id in pool_ids:
        wake_dispatcher(pool_id)
    return refs
