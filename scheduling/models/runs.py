"""A job's runs, and the GPUs that each held."""

from django.db import models
from django.db.models import Q

from budgets.models import Booking
from gpuportal.core import clock
from scheduling.backends.protocol import RunRef
from scheduling.cpu_jobs.amounts import Amount
from scheduling.jobs.protection import limit_left_s

from .hardware import Cluster, Gpu, Node
from .jobs import Job
from .keys import new_token


class RunQuerySet(models.QuerySet["Run"]):
    def live(self) -> "RunQuerySet":
        return self.filter(ended_at=None)

    def with_gpus(self) -> "RunQuerySet":
        return self.filter(cpus=0)

    def without_gpus(self) -> "RunQuerySet":
        """They have no `Holding`, so only their `placement` ties them to a node."""
        return self.filter(cpus__gt=0)

    def starting(self) -> "RunQuerySet":
        """They have been given GPUs, and their cluster has not yet said that they run."""
        return self.live().filter(launched=False)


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
        OWNER_GONE = "owner_gone"  # deactivated, or no longer in its project

    class Outcome(models.TextChoices):
        FINISHED = "finished"
        FAILED = "failed"
        PREEMPTED = "preempted"
        CANCELLED = "cancelled"
        TIMED_OUT = "timed_out", "Reached its time limit"
        FAILED_TO_START = "failed_to_start", "Failed to start"
        LOST = "lost"
        REQUEUED = "requeued"  # through the engine, without the portal
        UNCLEAR = "unclear", "May have finished"  # until its owner says

    job = models.ForeignKey(Job, models.PROTECT, related_name="runs")
    number = models.PositiveIntegerField()
    # Names it to its backend: its job's key, a dash, and a part of its own.
    key = models.CharField(max_length=60, unique=True)
    # In the address at which it reports its saves.
    save_token = models.CharField(
        max_length=150, default=new_token, blank=True, db_index=True, editable=False
    )
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="runs")
    # Its files stay that account's, even if its owner is given another.
    unix_account = models.CharField(max_length=32, blank=True)
    # [[node id, GPUs], ...], rank 0 first.
    placement = models.JSONField()

    started_at = models.DateTimeField(db_index=True)
    # Until when it is protected, whether by a slice or as uninterrupted.
    slice_ends_at = models.DateTimeField()
    # For an uninterrupted run: how long it is to be protected, so long as it is funded and not parked.
    protection_s = models.PositiveBigIntegerField(null=True, blank=True)
    # Whether it is being charged now, or was when it ended.
    funded = models.BooleanField()
    # While it runs in one, or if it ended in one. It is then funded, and the booking has paid.
    booking = models.ForeignKey(Booking, models.PROTECT, null=True, blank=True, related_name="+")
    quick = models.BooleanField(default=False)
    displaced = models.JSONField(default=list, blank=True)
    promised_at = models.DateTimeField(null=True, blank=True)
    start_reason = models.JSONField(null=True, blank=True)
    # Whether the backend has reported it running.
    launched = models.BooleanField(default=False)
    # It missed its start deadline only because the engine made it wait.
    was_kept_waiting = models.BooleanField(default=False)
    # A rule of the engine's did so. No run is then preempted for its job until the engine has cleared that.
    was_put_off = models.BooleanField(default=False)
    cleared_at = models.DateTimeField(null=True, blank=True)
    # What it was given for each GPU, which stays its own when outside work shrinks the node's proportion.
    cpus_per_gpu = models.PositiveIntegerField(default=0)
    memory_mb_per_gpu = models.PositiveIntegerField(default=0)
    # What a run without GPUs was given. Any other has 0.
    cpus = models.PositiveIntegerField(default=0)
    memory_mb = models.PositiveIntegerField(default=0)
    # As the backend reported them: see its RunReport.
    engine_run = models.CharField(max_length=100, blank=True, db_index=True)
    log_path = models.TextField(blank=True)
    # For a session that has been seen to be ready: Jupyter's port, or 0 if it has none.
    session_port = models.PositiveIntegerField(null=True, blank=True)
    # For a gang: the size of rank 0's log, and when that was first seen.
    log_size = models.PositiveBigIntegerField(default=0)
    log_grew_at = models.DateTimeField(null=True, blank=True)

    # Set by `metrics`, once all of its GPUs have been idle for long enough to flag it.
    parked_since = models.DateTimeField(null=True, blank=True)

    # What its owner has been warned of: that it has saved nothing, and how long ahead that hours run out.
    warned_unsaved = models.BooleanField(default=False)
    warned_ahead_s = models.PositiveIntegerField(default=0)

    stop = models.CharField(max_length=20, choices=Stop, blank=True)
    # Causes that came during its grace, such as a cancellation. They bear on what becomes of the job.
    later_stops = models.JSONField(default=list, blank=True)
    stop_reason = models.JSONField(null=True, blank=True)
    noticed_at = models.DateTimeField(null=True, blank=True)
    kill_at = models.DateTimeField(null=True, blank=True)
    notice_sent = models.BooleanField(default=False)

    ended_at = models.DateTimeField(null=True, blank=True, db_index=True)
    outcome = models.CharField(max_length=20, choices=Outcome, blank=True)
    exit_code = models.IntegerField(null=True, blank=True)
    # In the portal's own words, and in the engine's. Those are for people who may see the job's command.
    error = models.TextField(blank=True)
    engine_error = models.TextField(blank=True)
    # While it is starting: what its engine says that it waits for. For the same people.
    awaited = models.TextField(blank=True)
    # The name of the node whose rank failed first, or whose hardware did.
    failed_node = models.CharField(max_length=253, blank=True)
    # A GPU of its own had a hardware fault, so a failure is not the job's doing.
    had_fault = models.BooleanField(default=False)
    # Whether the job's checkpoint folder changed while it ran. Null when that is unknown.
    saved = models.BooleanField(null=True, blank=True)
    # When the job last reported that it had saved.
    saved_at = models.DateTimeField(null=True, blank=True)
    # A preemption undid its work from this moment on.
    thrown_away_since = models.DateTimeField(null=True, blank=True)
    # It has ended, and its backend has yet to be told that this is stored.
    needs_clean_up = models.BooleanField(default=False)

    objects = RunQuerySet.as_manager()

    # All that `ref` reads, besides its job's `submission_id` and `submission_stamp`.
    REF_FIELDS = ("key", "unix_account", "placement", "started_at", "engine_run", "log_path", "kill_at")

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
            is_stopping=self.kill_at is not None,
            submission_stamp=self.job.submission_stamp,
        )

    @property
    def node_ids(self) -> list[int]:
        """Rank 0 first."""
        return [node_id for node_id, _ in self.placement]

    def nodes(self) -> models.QuerySet[Node]:
        return Node.objects.filter(pk__in=self.node_ids)

    @property
    def is_gang(self) -> bool:
        return len(self.placement) > 1

    @property
    def cpu_amount(self) -> Amount:
        return Amount(self.cpus, self.memory_mb)

    @property
    def length_s(self) -> int:
        return clock.seconds_between(self.started_at, self.ended_at or clock.now())

    @property
    def is_uninterrupted(self) -> bool:
        return self.protection_s is not None

    @property
    def protection_word(self) -> str:
        """What people are told ends at `slice_ends_at`."""
        return "protection" if self.is_uninterrupted or self.booking_id else "slice"

    @property
    def ends_while_protected(self) -> bool:
        limit_s = limit_left_s(self.job)
        return limit_s is not None and limit_s <= clock.seconds_between(self.started_at, self.slice_ends_at)

    @property
    def stops(self) -> set[str]:
        return {self.stop, *self.later_stops} - {""}

    @property
    def thrown_away_s(self) -> int:
        since = self.thrown_away_since
        return max(0, clock.seconds_between(since, self.ended_at)) if since and self.ended_at else 0

    @property
    def unsaved_s(self) -> int:
        """How much of it would be lost if it ended now, as far as the job has said."""
        return 0 if self.ended_at else clock.seconds_between(self.saved_at or self.started_at, clock.now())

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
            return "running" if self.cpus else "spare"
        return "in_slice" if clock.now() < self.slice_ends_at else "past_slice"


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
