"""Jobs, their runs, and the GPUs that each run held."""

from datetime import datetime, timedelta

from django.conf import settings
from django.core.validators import MaxLengthValidator, MaxValueValidator, MinValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.urls import reverse

from budgets.models import Account, Pool
from gpuportal.core import clock
from gpuportal.core.models import User
from scheduling.backends.protocol import RunRef

from .hardware import Cluster, Gpu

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
    command = models.TextField(blank=True, validators=[MaxLengthValidator(65_536)])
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


class RunQuerySet(models.QuerySet["Run"]):
    def live(self) -> "RunQuerySet":
        return self.filter(ended_at=None)


class Run(models.Model):
    """One stretch of a job on GPUs. It is stored before the backend is asked to start it."""

    class Stop(models.TextChoices):
        """Why it got its notice."""

        PREEMPTION = "preemption"
        DRILL = "drill"
        CANCEL = "cancel"
        TIME_LIMIT = "time_limit"
        FAILED_START = "failed_start"
        REPLACEMENT = "replacement"  # of one of its nodes
        EMERGENCY = "emergency"
        PARKED = "parked"

    class Outcome(models.TextChoices):
        FINISHED = "finished"
        FAILED = "failed"
        PREEMPTED = "preempted"
        CANCELLED = "cancelled"
        TIMED_OUT = "timed_out", "Reached its time limit"
        FAILED_TO_START = "failed_to_start", "Failed to start"
        LOST = "lost"
        REQUEUED = "requeued"  # through the engine, without the portal

    job = models.ForeignKey(Job, models.PROTECT, related_name="runs")
    number = models.PositiveIntegerField()
    # Stored, because a backend must still know the run if the install's id changes.
    key = models.CharField(max_length=60, unique=True)
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="runs")
    # Its files stay that account's, even if its owner is given another.
    unix_account = models.CharField(max_length=32, blank=True)
    # [[node id, GPUs], ...], rank 0 first.
    placement = models.JSONField()

    started_at = models.DateTimeField(db_index=True)
    slice_ends_at = models.DateTimeField()
    # Whether it is being charged now, or was when it ended.
    funded = models.BooleanField()
    quick = models.BooleanField(default=False)
    displaced = models.JSONField(default=list, blank=True)
    promised_at = models.DateTimeField(null=True, blank=True)
    start_reason = models.JSONField(null=True, blank=True)
    # Whether the backend has reported it running.
    launched = models.BooleanField(default=False)
    # It missed its start deadline only because the engine made it wait.
    was_kept_waiting = models.BooleanField(default=False)
    # What it was given for each GPU, which stays its own when outside work shrinks the node's proportion.
    cpus_per_gpu = models.PositiveIntegerField(default=0)
    memory_mb_per_gpu = models.PositiveIntegerField(default=0)
    # As the backend reported them: see its RunReport.
    engine_run = models.CharField(max_length=100, blank=True, db_index=True)
    log_path = models.TextField(blank=True)
    # For a gang: the size of rank 0's log, and when that was first seen.
    log_size = models.PositiveBigIntegerField(default=0)
    log_grew_at = models.DateTimeField(null=True, blank=True)

    # Set by `metrics`, once all of its GPUs have been idle for long enough to flag it.
    parked_since = models.DateTimeField(null=True, blank=True)

    stop = models.CharField(max_length=20, choices=Stop, blank=True)
    stop_reason = models.JSONField(null=True, blank=True)
    noticed_at = models.DateTimeField(null=True, blank=True)
    kill_at = models.DateTimeField(null=True, blank=True)
    notice_sent = models.BooleanField(default=False)

    ended_at = models.DateTimeField(null=True, blank=True, db_index=True)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    exit_code = models.IntegerField(null=True, blank=True)
    error = models.TextField(blank=True)
    # The name of the node whose rank failed first, or whose hardware did.
    failed_node = models.CharField(max_length=253, blank=True)
    # A GPU of its own had a hardware fault, so a failure is not the job's doing.
    had_fault = models.BooleanField(default=False)
    # Whether the job's checkpoint folder changed while it ran. Null when that is unknown.
    saved = models.BooleanField(null=True, blank=True)
    # When the job last reported that it had saved.
    saved_at = models.DateTimeField(null=True, blank=True)
    # It has ended, and its backend has yet to be told that this is stored.
    needs_clean_up = models.BooleanField(default=False)

    objects = RunQuerySet.as_manager()

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["job", "number"], name="one_run_per_number"),
            models.UniqueConstraint(fields=["job"], condition=Q(ended_at=None), name="one_live_run_per_job"),
        ]
        indexes = [
            models.Index(fields=["cluster"], condition=Q(ended_at=None), name="live_runs"),
            models.Index(fields=["cluster"], condition=Q(needs_clean_up=True), name="runs_to_clean_up"),
        ]

    def __str__(self) -> str:
        return f"Run {self.number} of job #{self.job_id}"

    @property
    def ref(self) -> RunRef:
        return RunRef(
            self.key,
            job_key=self.key.rpartition("-")[0],
            unix_account=self.unix_account,
            ranks=len(self.placement),
            decided_at=self.started_at,
            engine_run=self.engine_run,
            submission_id=self.job.submission_id,
            log_path=self.log_path,
        )

    @property
    def is_gang(self) -> bool:
        return len(self.placement) > 1

    @property
    def length_s(self) -> int:
        return clock.seconds_between(self.started_at, self.ended_at or clock.now())

    @property
    def unsaved_s(self) -> int:
        """How much of it would be lost if it ended now, as far as the job has said."""
        return (
            clock.seconds_between(self.saved_at or self.started_at, clock.now()) if not self.ended_at else 0
        )

    @property
    def at_risk(self) -> int:
        """The same, in GPU-seconds."""
        return self.job.gpus * self.unsaved_s

    @property
    def phase(self) -> str:
        """One word for where a live run stands, or its outcome once it has ended."""
        if self.outcome:
            return self.outcome
        if self.kill_at:
            return "stopping"
        if not self.funded:
            return "spare"
        return "in_slice" if clock.now() < self.slice_ends_at else "past_slice"

    def give_notice(self, stop: "Run.Stop", *, now: datetime, kill_at: datetime) -> None:
        """Store the intent to stop it. The dispatcher passes that to the backend."""
        self.stop = stop
        if self.kill_at is None:
            self.noticed_at, self.kill_at = now, kill_at
        self.save(update_fields=["stop", "stop_reason", "error", "failed_node", "noticed_at", "kill_at"])

    def give_notice_now(self, stop: "Run.Stop") -> None:
        """The same, with the grace that a preemption would give it."""
        now, grace_s = clock.now(), self.job.pool.settings.grace_of(self.job.grace_s, funded=self.funded)
        self.give_notice(stop, now=now, kill_at=now + timedelta(seconds=grace_s))


class Holding(models.Model):
    """One GPU of one run."""

    run = models.ForeignKey(Run, models.PROTECT, related_name="holdings")
    gpu = models.ForeignKey(Gpu, models.PROTECT, related_name="holdings")
    released = models.BooleanField(default=False)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["gpu"], condition=Q(released=False), name="one_holder_per_gpu")
        ]

    def __str__(self) -> str:
        return f"{self.run} on {self.gpu}"
