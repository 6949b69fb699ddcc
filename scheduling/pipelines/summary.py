"""How far a pipeline and each of its steps have come."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

from django.db.models import Q

from scheduling.dependencies.progress import Parent, Progress, Tally, parents_of, progress_of
from scheduling.dependencies.refs import Ref, naming
from scheduling.models import Pipeline, Step


@dataclass(frozen=True)
class StepSummary:
    step: Step
    progress: Progress
    parents: Sequence[Parent]


@dataclass(frozen=True)
class PipelineSummary:
    pipeline: Pipeline
    # Each after its parents.
    steps: Sequence[StepSummary]

    @property
    def tally(self) -> Tally:
        return Tally.of(step.progress for step in self.steps)


def summarise_pipelines(pipelines: Sequence[Pipeline]) -> list[PipelineSummary]:
    """In a fixed number of queries."""
    steps = list(Step.objects.filter(pipeline__in=pipelines).order_by("id"))
    refs = [step.ref for step in steps]
    progress, parents = progress_of(refs), parents_of(refs)
    by_pipeline = defaultdict(list)
    for step in steps:
        by_pipeline[step.pipeline_id].append(StepSummary(step, progress[step.ref], parents[step.ref]))
    return [PipelineSummary(pipeline, by_pipeline[pipeline.pk]) for pipeline in pipelines]


def step_of(ref: Ref) -> Step | None:
    return Step.objects.filter(naming([ref])).select_related("pipeline").first()


def in_pipeline(pipeline_id: int) -> Q:
    """Its jobs, with all of their tries."""
    steps = Step.objects.filter(pipeline=pipeline_id)
    return (
        Q(pk__in=steps.values("job"))
        | Q(first_try__in=steps.values("job"))
        | Q(sweep__in=steps.values("sweep"))
    )
