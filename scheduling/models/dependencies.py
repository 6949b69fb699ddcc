"""Which jobs wait for which. scheduling/dependencies/ works with these."""

from django.db import models
from django.db.models import Q

from budgets.models import Pool
from scheduling.dependencies.refs import Ref

from .jobs import Job, Sweep


def one_of(job: str, sweep: str) -> Q:
    return Q((job, None)) ^ Q((sweep, None))


class Dependency(models.Model):
    """A child waits for a parent. Each is a sweep, or a job's first try, which stands for its latest."""

    job = models.ForeignKey(Job, models.PROTECT, null=True, blank=True, related_name="+")
    sweep = models.ForeignKey(Sweep, models.PROTECT, null=True, blank=True, related_name="+")
    parent_job = models.ForeignKey(Job, models.PROTECT, null=True, blank=True, related_name="+")
    parent_sweep = models.ForeignKey(Sweep, models.PROTECT, null=True, blank=True, related_name="+")
    # As with `after_any`. Otherwise the parent must finish.
    takes_any_end = models.BooleanField()
    # Someone has said to stop waiting. The child is still given what the parent has finished.
    is_waived = models.BooleanField(default=False)

    class Meta:
        verbose_name_plural = "dependencies"
        constraints = [
            models.CheckConstraint(condition=one_of("job", "sweep"), name="one_child"),
            models.CheckConstraint(condition=one_of("parent_job", "parent_sweep"), name="one_parent"),
        ]

    def __str__(self) -> str:
        return f"{self.child} after {self.parent}"

    @property
    def child(self) -> Ref:
        return Ref.of(self.job_id, self.sweep_id)

    @property
    def parent(self) -> Ref:
        return Ref.of(self.parent_job_id, self.parent_sweep_id)


class Recheck(models.Model):
    """A note for a pool's dispatcher: what keeps a job or a sweep waiting may have changed."""

    pool = models.ForeignKey(Pool, models.CASCADE, related_name="+")
    ref = models.CharField(max_length=30)

    def __str__(self) -> str:
        return f"Recheck of {self.ref}"
