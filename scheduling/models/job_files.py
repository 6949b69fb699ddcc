"""What ended jobs have left on their clusters."""

from django.db import models
from django.db.models import F

from .hardware import Cluster
from .jobs import Job


class JobFilesQuerySet(models.QuerySet["JobFiles"]):
    def current(self) -> "JobFilesQuerySet":
        """Not those of a job that has been put back in line since, as a failed one can be."""
        return self.filter(job__ended_at=F("ended_at"))

    def holding_something(self) -> "JobFilesQuerySet":
        """Or not yet known to be empty."""
        return self.filter(deleted_at=None).exclude(size_bytes=0)


class JobFiles(models.Model):
    """The folder and the logs of an ended job that has run. scheduling/retention/ keeps these."""

    job = models.OneToOneField(Job, models.PROTECT, related_name="files")
    ended_at = models.DateTimeField()
    # Of its last run.
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="+")
    unix_account = models.CharField(max_length=32, blank=True)

    # Of its checkpoints and its default working directory. Null while that is not known.
    size_bytes = models.PositiveBigIntegerField(null=True, blank=True)
    measured_at = models.DateTimeField(null=True, blank=True)
    # When its owner was told that the retention will delete them.
    warned_at = models.DateTimeField(null=True, blank=True)
    deletion_asked_at = models.DateTimeField(null=True, blank=True)
    deleted_at = models.DateTimeField(null=True, blank=True)
    # Why they could not be measured or deleted, and when that is tried again.
    problem = models.TextField(blank=True)
    retry_at = models.DateTimeField(null=True, blank=True)

    logs_removed_at = models.DateTimeField(null=True, blank=True)
    logs_retry_at = models.DateTimeField(null=True, blank=True)

    objects = JobFilesQuerySet.as_manager()

    class Meta:
        verbose_name_plural = "job files"

    def __str__(self) -> str:
        return f"Files of job #{self.job_id}"

    @property
    def state(self) -> str:
        if self.deleted_at:
            return "deleted"
        return "deleting" if self.deletion_asked_at else "kept"
