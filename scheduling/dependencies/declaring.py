"""From a new job's `after` and `after_any` to its dependencies."""

from collections.abc import Iterable

from budgets.locking import lock_pool
from gpuportal import limits
from gpuportal.core.errors import Refused
from scheduling.models import Dependency, Job, JobFiles, Step, Sweep
from scheduling.several_pools.locks import pools_of

from .progress import latest_tries, parents_of
from .refs import Ref, job_ids, names_in, pipeline_id_in, sweep_ids
from .wording import describe_failure

FIELDS = ("after", "after_any")


def check_parents(job: Job) -> None:
    """Refuse a parent that does not exist, and write each in one way. Anybody's job will do."""
    for field in FIELDS:
        if not (names := names_in(getattr(job, field))):
            setattr(job, field, [])
            continue
        if len(names) > limits.PARENTS:
            raise Refused(f"Name at most {limits.PARENTS:,}. A whole sweep counts as one.", field=field)
        refs = list(dict.fromkeys(ref for name in names for ref in refs_named(name, field=field)))
        if len(refs) > limits.PARENTS:
            raise Refused(f"Those pipelines have over {limits.PARENTS:,} steps in all.", field=field)
        known = {Ref(job.pk) for job in Job.objects.filter(pk__in=job_ids(refs)).only("id")}
        known |= {sweep.ref for sweep in Sweep.objects.filter(pk__in=sweep_ids(refs)).only("id")}
        if unknown := next((ref for ref in refs if ref not in known), None):
            raise Refused(f"There is no {'sweep' if unknown.is_sweep else 'job'} {unknown.id}.", field=field)
        setattr(job, field, [str(ref) for ref in refs])


def refs_named(text: str, *, field: str) -> list[Ref]:
    if (pipeline_id := pipeline_id_in(text)) is not None:
        if not (steps := Step.objects.filter(pipeline=pipeline_id).order_by("id")):
            raise Refused(f"There is no pipeline {pipeline_id}.", field=field)
        return [step.ref for step in steps]
    try:
        return [Ref.parse(text)]
    except ValueError as error:
        raise Refused(str(error), field=field) from None


def pools_of_parents(jobs: Iterable[Job]) -> set[int]:
    if not (refs := {Ref.parse(name) for job in jobs for name in (*job.after, *job.after_any)}):
        return set()
    parents = Job.objects.filter(pk__in=job_ids(refs)) | Job.objects.filter(sweep__in=sweep_ids(refs))
    return pools_of(parents)


def lock_pools(pool_ids: Iterable[int]) -> None:
    """In the order of `lock_tree`, so that no two holders wait for each other. Take them all in one call."""
    for pool_id in sorted(set(pool_ids)):
        lock_pool(pool_id)


def store_dependencies(child: Job) -> None:
    """For a sweep, give any of its jobs. Hold the locks of `pools_of_parents`.

    Without them a parent could end unseen by this transaction, and itself see no child to leave word for.
    """
    named = [(Ref.parse(name), field) for field in FIELDS for name in getattr(child, field)]
    retries = Job.objects.filter(pk__in=job_ids(ref for ref, _ in named)).exclude(first_try=None)
    first_tries = {Ref(pk): Ref(first or pk) for pk, first in retries.values_list("id", "first_try")}
    fields: dict[Ref, str] = {}
    for ref, field in named:
        fields.setdefault(first_tries.get(ref, ref), field)
    Dependency.objects.bulk_create(
        Dependency(
            job_id=child.ref.job_id,
            sweep_id=child.ref.sweep_id,
            parent_job_id=parent.job_id,
            parent_sweep_id=parent.sweep_id,
            takes_any_end=field == "after_any",
        )
        for parent, field in fields.items()
    )


def parent_warnings(child: Job) -> list[str]:
    """What its owner may not know about the parents of a job that was just submitted."""
    if not (child.after or child.after_any):
        return []
    parents, warnings = parents_of([child.ref])[child.ref], []
    if ended := [each.progress for each in parents if each.is_in_the_way and not each.progress.is_open]:
        warnings.append(
            f"It cannot start yet: {describe_failure(ended)}. It waits for that to be submitted again."
        )
    finished = latest_tries([each.dependency.parent for each in parents]).filter(state=Job.State.FINISHED)
    gone = JobFiles.objects.filter(job__in=finished).exclude(deleted_at=None, deletion_asked_at=None)
    if files := gone.select_related("job").first():
        warnings.append(f"The files of its parent {files.job} have been deleted.")
    return warnings
