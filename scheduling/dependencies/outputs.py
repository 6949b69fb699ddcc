"""What a job's parents have made, and how the job finds it. Only parents that have finished count."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

from django.db.models import BigIntegerField, F, Q, QuerySet
from django.db.models.functions import Coalesce

from gpuportal import limits
from scheduling.connections import backend_of
from scheduling.models import Cluster, Dependency, Job, Run, Step
from scheduling.permissions import ids_of_readable
from scheduling.selectors.results import results_of

from .progress import latest_tries
from .refs import Ref, naming

VARIABLE = "GPUPORTAL_PARENTS"
# In place of a list that is too long for a variable. A loop over it fails, where an empty one would not.
TOO_MANY = "/too-many-parents-to-list-here/see-GPUPORTAL_PARENTS_URL"
_HAS_SNAPSHOT = Q(code_version__is_snapshot=True)
_FIRST_TRY = Coalesce("first_try", "id", output_field=BigIntegerField())


@dataclass(frozen=True)
class Output:
    id: int
    name: str
    # Its name in its pipeline, if it is in one.
    step: str
    # Empty if its cluster keeps none.
    checkpoint_dir: str
    values: Mapping[str, str]
    results: Mapping[str, float | None]


def outputs_for(child: Job) -> list[Output]:
    """Oldest first. Those that the child's owner may not read are left out."""
    parents = _parents_of(child)
    return _outputs(child, parents, _step_names(parents))


def parent_variables(child: Job) -> dict[str, str]:
    """The checkpoint folders, one on each line: of all parents, and of each that is a step."""
    parents = _parents_of(child)
    steps = _step_names(parents)
    outputs = [each for each in _outputs(child, parents, steps) if each.checkpoint_dir]
    lists: dict[str, list[str]] = {variable_of_step(name): [] for name in steps.values()}
    for output in outputs:
        if output.step:
            lists[variable_of_step(output.step)].append(output.checkpoint_dir)
    everything = {VARIABLE: [each.checkpoint_dir for each in outputs]}
    return _as_variables(everything) | _as_variables(lists)


def variable_of_step(name: str) -> str:
    return f"{VARIABLE}_OF_{name.upper().replace('-', '_')}"


def still_needed() -> QuerySet[Job]:
    """The finished jobs whose files an open job of the same owner's is to read."""
    open_jobs = Job.objects.filter(state__in=Job.OPEN)
    # A snapshot's copy links to all that its parents' copies hold, and those link to their own parents'.
    linked: set[Ref] = set()
    children = _as_children(open_jobs.filter(_HAS_SNAPSHOT))
    while generation := _refs_of(_own_finished_parents(children).filter(_HAS_SNAPSHOT)) - linked:
        linked |= generation
        children = naming(generation)
    ancestors = _own_finished_parents(naming(linked)).filter(_HAS_SNAPSHOT)
    parents = _own_finished_parents(_as_children(open_jobs))
    return Job.objects.filter(Q(pk__in=parents) | Q(pk__in=ancestors))


def _as_children(jobs: QuerySet[Job]) -> Q:
    return Q(job__in=jobs.values(first=_FIRST_TRY)) | Q(sweep__in=jobs.values("sweep"))


def _refs_of(jobs: QuerySet[Job]) -> set[Ref]:
    return {Ref.of(*row) for row in jobs.values_list(_FIRST_TRY, "sweep")}


def _own_finished_parents(children: Q) -> QuerySet[Job]:
    """`children` picks dependencies by their child. A parent of another owner's is left out."""
    own = Dependency.objects.alias(
        owner=Coalesce("job__owner", "sweep__owner", output_field=BigIntegerField()),
        parents_owner=Coalesce("parent_job__owner", "parent_sweep__owner", output_field=BigIntegerField()),
    ).filter(children, owner=F("parents_owner"))
    jobs, sweeps = own.values("parent_job"), own.values("parent_sweep")
    return Job.objects.filter(
        Q(pk__in=jobs) | Q(first_try__in=jobs) | Q(sweep__in=sweeps), state=Job.State.FINISHED
    )


def _parents_of(child: Job) -> list[Ref]:
    return [dependency.parent for dependency in Dependency.objects.filter(naming([child.ref]))]


def _step_names(parents: Sequence[Ref]) -> dict[Ref, str]:
    return {step.ref: step.name for step in Step.objects.filter(naming(parents))}


def _outputs(child: Job, parents: Sequence[Ref], steps: Mapping[Ref, str]) -> list[Output]:
    finished = latest_tries(parents).filter(state=Job.State.FINISHED)
    last_runs = Run.objects.filter(job__in=finished, number=F("job__run_count")).select_related("job")
    of_job = (
        "name",
        "owner",
        "project",
        "command",
        "sweep",
        "first_try",
        "sweep_values",
        "submission_id",
        "submission_stamp",
    )
    runs = list(
        last_runs.only(*Run.REF_FIELDS, "cluster", *(f"job__{name}" for name in of_job)).order_by("job")
    )
    readable, results = ids_of_readable(child.owner, (run.job for run in runs)), results_of(finished)
    backends = {
        pk: backend_of(cluster)
        for pk, cluster in Cluster.objects.in_bulk({run.cluster_id for run in runs}).items()
    }
    return [
        Output(
            run.job_id,
            run.job.name,
            steps.get(run.job.ref, ""),
            _checkpoint_dir(backends[run.cluster_id].folder_of(run.ref), run.unix_account),
            dict(run.job.sweep_values),
            results[run.job_id],
        )
        for run in runs
        if run.job_id in readable
    ]


def _checkpoint_dir(job_folder: str, unix_account: str) -> str:
    if job_folder.startswith("~/"):
        # No shell expands a tilde that comes from a variable.
        job_folder = os.path.expanduser(f"~{unix_account}{job_folder[1:]}")  # noqa: PTH111 (Path's can raise)
    return f"{job_folder}/checkpoints" if job_folder else ""


def _as_variables(lists: Mapping[str, Sequence[str]]) -> dict[str, str]:
    """Together they take no more than one variable may. The shortest are served first."""
    variables, room = {}, limits.ARGUMENT_BYTES
    for name, folders in sorted(lists.items(), key=lambda item: len(item[1])):
        text = "\n".join(folders)
        fits = len(f"{name}={text}".encode()) <= room
        variables[name] = text if fits else TOO_MANY
        room -= len(text.encode()) if fits else 0
    return variables
