"""The code that jobs were submitted with, and what their runs found."""

from django.db import models

from gpuportal.core import clock
from gpuportal.core.encryption import CiphertextField
from gpuportal.core.models import User

from .keys import new_token


class CodeVersion(models.Model):
    """A project's folder at one moment, as its submitter described it. Jobs with the same code share one."""

    owner = models.ForeignKey(User, models.PROTECT, related_name="code_versions")
    # Of all that was sent, so that sending it again stores nothing.
    digest = models.CharField(max_length=64)
    # In the addresses at which a node gets its contents. Unlike a run's token, the job never sees it.
    token = models.CharField(max_length=150, default=new_token, unique=True, editable=False)
    sent_at = models.DateTimeField(default=clock.now)

    # The project's top on the submitter's machine, and the way from there to the job's working directory.
    folder = models.TextField(blank=True)
    subfolder = models.TextField(blank=True)
    commit = models.CharField(max_length=64, blank=True)
    branch = models.TextField(blank=True)
    # The files that differ from the commit: the first few, and how many.
    edited_files = models.JSONField(default=list, blank=True)
    edited_count = models.PositiveIntegerField(default=0)
    diff_is_cut = models.BooleanField(default=False)
    # How many files of code a node compares. With none, it compares the commit.
    file_count = models.PositiveIntegerField(default=0)
    is_snapshot = models.BooleanField(default=False)
    # Of its `contents`, and 0 once those are removed.
    stored_bytes = models.PositiveIntegerField(default=0)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "digest"], name="one_copy_of_a_code_version")]

    def __str__(self) -> str:
        return f"Code version #{self.pk}"

    @property
    def working_directory(self) -> str:
        return "/".join(filter(None, [self.folder, self.subfolder]))

    @property
    def is_kept(self) -> bool:
        return self.stored_bytes > 0


class CodeContents(models.Model):
    """What is large about a version. It may hold secrets, so it is for its owner and their runs alone."""

    version = models.OneToOneField(CodeVersion, models.CASCADE, related_name="contents")
    # What `sha256sum -c` reads.
    encrypted_checksums = CiphertextField(blank=True)
    encrypted_diff = CiphertextField(blank=True)
    # A .tar.gz, in base64.
    encrypted_snapshot = CiphertextField(blank=True)

    class Meta:
        verbose_name_plural = "code contents"

    def __str__(self) -> str:
        return f"Contents of code version #{self.version_id}"


class CodeCheck(models.Model):
    """What a run's first node said of the code, just before it began. A job could say anything here."""

    class Basis(models.TextChoices):
        """What it was compared with."""

        SUBMISSION = "submission"
        SWEEP = "sweep"  # its submission, for a job that was run again
        SNAPSHOT = "snapshot"
        FIRST_RUN = "first_run"  # of its job or its sweep, where the submission recorded nothing
        NOTHING = "nothing"

    job = models.ForeignKey("scheduling.Job", models.CASCADE, related_name="code_checks")
    # Not the run itself, since an engine starts an offer before its run is stored.
    run_key = models.CharField(max_length=60, unique=True)
    basis = models.CharField(max_length=20, choices=Basis)
    changed = models.BooleanField(null=True, blank=True)
    # Only if the node went by git. The files are then those that differ from it, and not from the submission.
    commit = models.CharField(max_length=64, blank=True)
    files = models.JSONField(default=list, blank=True)
    file_count = models.PositiveIntegerField(default=0)
    files_digest = models.CharField(max_length=64, blank=True)

    def __str__(self) -> str:
        return f"Code of run {self.run_key}"
