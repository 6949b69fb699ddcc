"""The numbers that jobs report about their own work."""

from django.db import models

from gpuportal import limits

from .jobs import Job


class Result(models.Model):
    """The last value that a job reported under one name, such as `loss`."""

    job = models.ForeignKey(Job, models.PROTECT, related_name="results")
    name = models.CharField(max_length=limits.RESULT_NAME_CHARACTERS)
    # None if it was not a finite number, as when a loss diverges.
    value = models.FloatField(null=True, blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["job", "name"], name="one_result_per_name")]

    def __str__(self) -> str:
        return f"A result of job #{self.job_id}"
