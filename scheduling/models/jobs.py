"""What researchers submit."""

from django.conf import settings
from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse

from budgets.models import Account, Pool
from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.models import User

from .hardware import Cluster

HIGHEST_PRIORITY = 1000


class Sweep(models.Model):
    """Jobs that were submitted together, and differ only in name, command or variables."""

    owner = models.ForeignKey(User, models.PROTECT, related_name="sweeps")

    def __str__(self) -> str:
        return f"Sweep #{self.pk}"


class Job(models.Model):
    class State(models.TextChoices):
        WAITING = "waiting"
        HELD = "held", "On hold"
        RUNNING = "running"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"
        PREEMPTED = "preempted"  # for good, because it is not resumable

    class Signal(models.TextChoices):
        TERM = "SIGTERM", "SIGTERM and the file"
        INT = "SIGINT", "SIGINT and the file"
        USR1 = "SIGUSR1", "SIGUSR1 and the file"
        USR2 = "SIGUSR2", "SIGUSR2 and the file"
        NONE = "none", "The file alone"

    QUEUED = (State.WAITING, State.HELD)
    OPEN = (*QUEUED, State.RUNNING)

    name = models.CharField(max_length=100, blank=True)
    owner = models.ForeignKey(User, models.PROTECT, related_name="jobs")
    project = models.ForeignKey(Account, models.PROTECT, related_name="jobs")
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="jobs")
    # The one that it must run on: by choice, or because it has run there and its checkpoints are there.
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, related_name="jobs")
    sweep = models.ForeignKey(Sweep, models.PROTECT, null=True, blank=True, related_name="jobs")

    image = models.CharField(
        max_length=500,
        blank=True,
        validators=[RegexValidator(r"\A[A-Za-z0-9][\w./:@+-]*\Z", "That is not the name of an image.")],
    )
    command = models.TextField(blank=True, validators=[MaxLengthValidator(limits.COMMAND_CHARACTERS)])
    # Instead of a command: one of scheduling/built_in.py.
    built_in = models.CharField(max_length=30, blank=True)
    working_directory = models.CharField(max_length=4096, blank=True)
    environment = models.JSONField(default=dict, blank=True)

    gpus = models.PositiveIntegerField(
        "GPUs", validators=[MinValueValidator(1), MaxValueValidator(1_000_000)]
    )
    # 0 lets the planner divide them over the fewest nodes.
    gpus_per_node = models.PositiveSmallIntegerField(
        "GPUs per node", default=0, validators=[MaxValueValidator(1024)]
    )
    # For these two, 0 means the node's own proportion.
    cpus_per_gpu = models.PositiveSmallIntegerField(
        "CPUs per GPU", default=0, validators=[MaxValueValidator(1024)]
    )
    memory_gb_per_gpu = models.FloatField(
        default=0, validators=[MinValueValidator(0), MaxValueValidator(16_384)]
    )
    labels = models.JSONField(default=list, blank=True)
    excluded_nodes = models.JSONField(default=list, blank=True)

    slice_s = models.PositiveIntegerField()
    grace_s = models.PositiveIntegerField()
    # A job that was submitted to the engine has whatever it asked the engine for.
    notice_signal = models.CharField(max_length=20, choices=Signal, default=Signal.TERM)
    resumable = models.BooleanField(default=True)
    # What its owner asked for. Out of budget, a funded job still runs as spare.
    funded = models.BooleanField(default=True)
    priority = models.IntegerField(
        default=0, validators=[MinValueValidator(-HIGHEST_PRIORITY), MaxValueValidator(HIGHEST_PRIORITY)]
    )
    # Over all its runs together.
    time_limit_s = models.PositiveIntegerField(null=True, blank=True)
    retries = models.PositiveSmallIntegerField(default=0, validators=[MaxValueValidator(100)])

    state = models.CharField(max_length=20, choices=State, default=State.WAITING)
    submission_key = models.CharField(max_length=100, blank=True)
    # Also its place in the queue, which it keeps for life.
    submitted_at = models.DateTimeField(default=clock.now, db_index=True)
    requeued_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)
    exit_code = models.IntegerField(null=True, blank=True)
    # Why it ended or backs off, when the state alone does not say.
    note = models.TextField(blank=True)
    run_count = models.PositiveIntegerField(default=0)
    # How long its ended runs lasted.
    ran_s = models.PositiveBigIntegerField(default=0)
    retries_used = models.PositiveSmallIntegerField(default=0)
    # Failed starts and lost runs in a row, the nodes that they happened on, and when to try again.
    failed_starts = models.PositiveSmallIntegerField(default=0)
    avoided_nodes = models.JSONField(default=list, blank=True)
    not_before = models.DateTimeField(null=True, blank=True)

    # For a job that was submitted to an engine directly: its id there, and whether it is still there.
    submission_id = models.CharField(max_length=40, blank=True)
    in_engine = models.BooleanField(default=False)
    # Why the engine would not start it now, such as a dependency. The planner is not shown it meanwhile.
    waits_for = models.TextField(blank=True)
    # How long the engine lets one run of it last.
    engine_limit_s = models.PositiveIntegerField(null=True, blank=True)
    # How its slice and grace came from what it asked the engine for.
    terms_note = models.TextField(blank=True)

    class Meta:
        indexes = [models.Index(fields=["pool", "state"]), models.Index(fields=["owner", "state"])]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "submission_id"], condition=Q(in_engine=True), name="one_job_per_engine_id"
            ),
            models.UniqueConstraint(
                fields=["owner", "submission_key"],
                condition=~Q(submission_key=""),
                name="one_job_per_submission",
                violation_error_message="This job was already submitted.",
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name} (#{self.pk})" if self.name else f"Job #{self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @property
    def key(self) -> str:
        """Names it to a backend, which more than one portal may use."""
        return f"{settings.INSTALL_ID}-{self.pk}"

    @property
    def is_queued(self) -> bool:
        return self.state in self.QUEUED

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    @property
    def set_aside(self) -> int:
        """The GPU-seconds that the budget must cover for a funded start."""
        return self.gpus * (self.slice_s + self.grace_s)

    def can_run_on(self, cluster: Cluster) -> bool:
        if self.built_in and cluster.backend != Cluster.Backend.LOCAL:
            return False
        return (
            cluster.is_governed
            and self.cluster_id in (None, cluster.pk)
            and bool(self.image) == cluster.runs_images
        )
