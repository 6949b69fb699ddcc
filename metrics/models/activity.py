"""How busy held GPUs were."""

from django.db import models
from django.db.models import Q

from budgets.models import Allocation
from scheduling.models import OutsideRun, Run


class AllocationActivity(models.Model):
    """How much of the GPU time that an allocation paid for was sampled, and how much of that was idle.

    Time that was not sampled is unknown, which is neither busy nor idle.
    """

    allocation = models.ForeignKey(Allocation, models.CASCADE, related_name="+", db_index=False)
    # Where its project stood in the tree, as a funded interval has it.
    lineage = models.CharField(max_length=400)
    sampled_gpu_seconds = models.PositiveBigIntegerField(default=0)
    idle_gpu_seconds = models.PositiveBigIntegerField(default=0)

    class Meta:
        verbose_name_plural = "allocation activities"
        constraints = [
            models.UniqueConstraint(fields=["allocation", "lineage"], name="one_activity_per_payer_and_place")
        ]

    def __str__(self) -> str:
        return f"Activity of allocation {self.allocation_id}"


class RunActivity(models.Model):
    """What samples showed of one run's GPUs, or of some outside work's, on one of the portal's days.

    The rest of what it held that day is unknown. A run's end is learnt after its last sample, so the two
    figures together can be slightly more than it held.
    """

    run = models.ForeignKey(Run, models.CASCADE, null=True, blank=True, related_name="activity")
    outside_run = models.ForeignKey(
        OutsideRun, models.CASCADE, null=True, blank=True, related_name="activity"
    )
    day = models.DateField(db_index=True)
    busy_gpu_seconds = models.PositiveBigIntegerField(default=0)
    idle_gpu_seconds = models.PositiveBigIntegerField(default=0)

    class Meta:
        verbose_name_plural = "run activities"
        constraints = [
            models.UniqueConstraint(fields=["run", "day"], name="one_activity_per_run_and_day"),
            models.UniqueConstraint(
                fields=["outside_run", "day"], name="one_activity_per_outside_run_and_day"
            ),
            models.CheckConstraint(
                condition=Q(run=None) ^ Q(outside_run=None), name="activity_of_one_holder"
            ),
        ]

    def __str__(self) -> str:
        return f"Activity of {self.run or self.outside_run} on {self.day}"
