"""Named jobs and sweeps that were submitted together. Their order is in their dependencies."""

from django.db import models
from django.urls import reverse

from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.models import User
from scheduling.dependencies.refs import Ref

from .dependencies import one_of
from .jobs import Job, Sweep


class Pipeline(models.Model):
    name = models.CharField(max_length=100, blank=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="pipelines")
    submitted_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return f"{self.name} (pipeline #{self.pk})" if self.name else f"Pipeline #{self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("pipeline", args=[self.pk])


class Step(models.Model):
    """Stored after its parents, so the order of ids is one in which the steps can run."""

    pipeline = models.ForeignKey(Pipeline, models.PROTECT, related_name="steps")
    name = models.CharField(max_length=limits.STEP_NAME_CHARACTERS)
    # Its first try.
    job = models.OneToOneField(Job, models.PROTECT, null=True, blank=True, related_name="+")
    sweep = models.OneToOneField(Sweep, models.PROTECT, null=True, blank=True, related_name="+")

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["pipeline", "name"], name="one_step_per_name"),
            models.CheckConstraint(condition=one_of("job", "sweep"), name="step_is_a_job_or_a_sweep"),
        ]

    def __str__(self) -> str:
        return f"{self.name} of pipeline #{self.pipeline_id}"

    @property
    def ref(self) -> Ref:
        return Ref.of(self.job_id, self.sweep_id)
