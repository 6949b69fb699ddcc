"""What researchers submit."""

import math
from collections.abc import Collection, Mapping
from copy import copy
from dataclasses import astuple
from datetime import datetime
from functools import cached_property

from django.db import models
from django.db.models import Exists, OuterRef, Q
from django.db.models.functions import Coalesce
from django.urls import reverse

from budgets.models import Account, Pool
from gpuportal.core import clock
from gpuportal.core.encryption import CiphertextField, decrypt, encrypt
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import User
from gpuportal.job_spec import Session
from scheduling.cpu_jobs.amounts import MB_PER_GB, Amount
from scheduling.dependencies.refs import Ref
from scheduling.jobs.protection import Protection, protection_of
from scheduling.jobs.waiting_for import BLOCKED_KINDS, WaitKind, WaitsFor
from scheduling.planner.ordering.balance import set_aside

from . import job_columns as columns
from .hardware import Cluster
from .keys import new_key
from .pool_lists import PoolList, pool_ids_of

HAS_POOL_LIST = Q(pool_list__isnull=False)


class HasVariables(models.Model):
    variable_names = models.JSONField(default=list, blank=True)
    # Emptied some time after the end. The names stay.
    encrypted_variables = CiphertextField(blank=True)

    class Meta:
        abstract = True

    @property
    def variables(self) -> dict[str, str]:
        """Raises Unreadable if their key is gone."""
        return decrypt(self.encrypted_variables, empty={})

    @variables.setter
    def variables(self, variables: Mapping[str, str]) -> None:
        self.variable_names, self.encrypted_variables = sorted(variables), encrypt(variables)

    @property
    def are_variables_erased(self) -> bool:
        return bool(self.variable_names) and not self.encrypted_variables


class Sweep(HasVariables):
    """Jobs that were submitted together, and differ only in name, command or variables.

    It holds what would be large if each job had a copy.
    """

    owner = models.ForeignKey(User, models.PROTECT, related_name="sweeps")
    name = models.CharField(max_length=100, blank=True)
    excluded_nodes = models.JSONField(default=list, blank=True)
    # How many of its jobs may run at a time. None for any number.
    max_running = models.PositiveIntegerField(null=True, blank=True)

    def __str__(self) -> str:
        return f"{self.name} (sweep #{self.pk})" if self.name else f"Sweep #{self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("sweep", args=[self.pk])

    @property
    def ref(self) -> Ref:
        return Ref(self.pk, is_sweep=True)


class Job(HasVariables):
    class State(models.TextChoices):
        WAITING = "waiting"
        HELD = "held", "On hold"
        RUNNING = "running"
        FINISHED = "finished"
        FAILED = "failed"
        CANCELLED = "cancelled"
        PREEMPTED = "preempted"  # for good, because it is not resumable

    QUEUED = (State.WAITING, State.HELD)
    OPEN = (*QUEUED, State.RUNNING)
    FAILURES = (State.FAILED, State.PREEMPTED)
    UNSUCCESSFUL = (*FAILURES, State.CANCELLED)
    WAIT_FIELDS = ("wait_kind", "wait_subject", "wait_until")

    # Names it to a backend, and so names its checkpoint folder.
    key = models.CharField(max_length=40, unique=True, default=new_key, editable=False)
    name = columns.text("name")
    owner = models.ForeignKey(User, models.PROTECT, related_name="jobs")
    project = models.ForeignKey(Account, models.PROTECT, related_name="jobs")
    # With several pools: the one that last ran it or kept GPUs for it, or at first the preferred one.
    pool = models.ForeignKey(Pool, models.PROTECT, related_name="jobs")
    # Only for a job that may run in any of several pools: see scheduling/several_pools/.
    pool_list = models.ForeignKey(
        PoolList, models.PROTECT, null=True, blank=True, related_name="jobs", db_index=False
    )
    asked_cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, related_name="+")
    # The one that it must run on: as asked, or because it has run there and its checkpoints are there.
    cluster = models.ForeignKey(Cluster, models.PROTECT, null=True, blank=True, related_name="jobs")
    sweep = models.ForeignKey(Sweep, models.PROTECT, null=True, blank=True, related_name="jobs")
    # What sets it apart in its sweep, as pairs of name and value. Unlike its variables, these are shown.
    sweep_values = models.JSONField(default=list, blank=True)
    # A job that did not finish and is submitted again is one of a series of tries. The latest takes the
    # others' place as a parent, as a child, and in its sweep or pipeline.
    first_try = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="+")
    was_retried = models.BooleanField(default=False)

    # What its owner asked for: see job_spec.py.
    image = columns.text("image")
    command = columns.text("command")
    session = columns.text("session")
    built_in = columns.text("built_in")
    working_directory = columns.text("working_directory")
    record_code = columns.switch("record_code")
    code_version = models.ForeignKey(
        "CodeVersion", models.PROTECT, null=True, blank=True, related_name="jobs"
    )
    # Its own variables come on top of its sweep's, unless its owner has since replaced them all.
    has_sweeps_variables = models.BooleanField(default=False)
    # The names of its owner's secrets that it asks for.
    secrets = models.JSONField(default=list, blank=True)
    # By which secret values are found in its logs: see run_logs/masks.py.
    encrypted_log_masks = CiphertextField(blank=True)
    encrypted_jupyter_token = CiphertextField(blank=True)

    gpus = columns.whole_number("gpus")
    gpus_per_node = columns.whole_number("gpus_per_node")
    cpus_per_gpu = columns.whole_number("cpus_per_gpu")
    memory_gb_per_gpu = columns.number("memory_gb_per_gpu")
    # For a CPU job, which has 0 GPUs: see scheduling/cpu_jobs/.
    cpus = columns.whole_number("cpus")
    memory_gb = columns.number("memory_gb")
    labels = models.JSONField(default=list, blank=True)
    excluded_nodes = models.JSONField(default=list, blank=True)

    # None for an uninterrupted job: see jobs/protection.py.
    slice_s = models.PositiveIntegerField(null=True, blank=True)
    grace_s = models.PositiveIntegerField()
    # A job that was submitted to the engine has whatever it asked the engine for.
    notice_signal = columns.text("notice_signal")
    resumable = columns.switch("resumable")
    # Its owner said so, and did not just take the default. An exit with 0 on a notice is then a preemption.
    says_resumable = models.BooleanField(default=False)
    # What its owner asked for. Out of budget, a funded job still runs as spare.
    funded = columns.switch("funded")
    priority = columns.whole_number("priority")
    # Over all its runs together.
    time_limit_s = models.PositiveIntegerField(null=True, blank=True)
    retries = columns.whole_number("retries")
    # Its parents as it named them. What it waits for now is in `Dependency`.
    after = models.JSONField(default=list, blank=True)
    after_any = models.JSONField(default=list, blank=True)

    state = models.CharField(max_length=20, choices=State, default=State.WAITING)
    submitted_at = models.DateTimeField(default=clock.now, db_index=True)
    # If it was blocked by other jobs: when that ended.
    ready_at = models.DateTimeField(null=True, blank=True)
    requeued_at = models.DateTimeField(null=True, blank=True)
    ended_at = models.DateTimeField(null=True, blank=True)
    exit_code = models.IntegerField(null=True, blank=True)
    # Why it ended or backs off, when the state alone does not say.
    note = models.TextField(blank=True)
    # What the engine said about that. It can quote the command or the image, so it is as private as they are.
    engine_error = models.TextField(blank=True)
    run_count = models.PositiveIntegerField(default=0)
    # How much of its time limit its ended runs have used.
    ran_s = models.PositiveBigIntegerField(default=0)
    # Whether any of its ended runs was seen to save.
    has_saved = models.BooleanField(default=False)
    # The length of a run that a preemption has thrown away since its last save. It is then uninterrupted.
    lost_run_s = models.PositiveBigIntegerField(default=0)
    retries_used = models.PositiveSmallIntegerField(default=0)
    # Failed starts and lost runs in a row, the nodes that they happened on, and when to try again.
    failed_starts = models.PositiveSmallIntegerField(default=0)
    avoided_nodes = models.JSONField(default=list, blank=True)
    not_before = models.DateTimeField(null=True, blank=True)

    # For a job that was submitted to an engine directly: its id there, and whether it is still there.
    submission_id = models.CharField(max_length=40, blank=True)
    in_engine = models.BooleanField(default=False)
    # Tells it from other jobs that the engine has given that id: see backends/stamps.py.
    submission_stamp = models.TextField(blank=True)
    # It names a reservation of the engine's, which starts it there without the planner.
    in_reservation = models.BooleanField(default=False)
    # Why it cannot start now, such as a dependency: see `waits_for`. The planner is not shown it meanwhile.
    wait_kind = models.CharField(max_length=20, blank=True)
    wait_subject = models.TextField(blank=True)
    wait_until = models.DateTimeField(null=True, blank=True)
    # How long the engine lets one run of it last.
    engine_limit_s = models.PositiveIntegerField(null=True, blank=True)
    # How its slice and grace came from what it asked the engine for.
    terms_note = models.TextField(blank=True)
    # If it named several of the engine's queues: by pool id, its fields there, and any "refusal".
    terms_by_pool = models.JSONField(default=dict, blank=True)

    class Meta:
        indexes = [
            models.Index(fields=["pool", "state", "wait_kind"]),
            models.Index(fields=["sweep", "state"]),
            models.Index(fields=["owner", "state"]),
            models.Index(fields=["pool", "ended_at", "id"]),
            models.Index(fields=["owner", "ended_at", "id"]),
            models.Index(fields=["pool_list", "state"], condition=HAS_POOL_LIST, name="jobs_of_pool_list"),
            models.Index(fields=["state", "wait_kind"], condition=HAS_POOL_LIST, name="jobs_with_pool_list"),
        ]
        constraints = [
            models.UniqueConstraint(
                fields=["cluster", "submission_id"], condition=Q(in_engine=True), name="one_job_per_engine_id"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.name} (#{self.pk})" if self.name else f"Job #{self.pk}"

    def get_absolute_url(self) -> str:
        return reverse("job", args=[self.pk])

    @staticmethod
    def could_start(now: datetime) -> Q:
        """The jobs that the planner is shown: they wait for nothing but GPUs."""
        return Job.is_ready(now) & Q(gpus__gt=0)

    @staticmethod
    def is_ready(now: datetime) -> Q:
        """With GPUs or without, they wait for nothing but room."""
        is_due = Q(not_before=None) | Q(not_before__lte=now)
        return Q(is_due, state=Job.State.WAITING, wait_kind="", offer=None)

    @staticmethod
    def not_blocked() -> Q:
        """It lists the other kinds, so that the database finds these jobs without reading the blocked."""
        return Q(wait_kind__in=["", *(kind for kind in WaitKind if kind not in BLOCKED_KINDS)])

    @staticmethod
    def in_pool(pool: Pool) -> Exists:
        """For a small table with a `job`. Given a join, SQLite would begin by reading the pool's jobs."""
        return Exists(Job.objects.filter(pk=OuterRef("job"), pool=pool))

    @staticmethod
    def naming(pool_id: int) -> Q:
        """The pool's own jobs, and those that have it among several."""
        return Q(pool=pool_id) | Q(HAS_POOL_LIST, pool_list__ids__contains=f"/{pool_id}/")

    @staticmethod
    def by_place() -> Coalesce:
        """`queued_at`, for a query."""
        return Coalesce("ready_at", "submitted_at")

    @property
    def queued_at(self) -> datetime:
        """Its place in the queue, which it keeps for life. It earns none while it is blocked."""
        return self.ready_at or self.submitted_at

    @property
    def pool_ids(self) -> list[int]:
        """The preferred first."""
        return pool_ids_of(self.pool_id, self.pool_list_id)

    @cached_property
    def pools(self) -> list[Pool]:
        if not self.pool_list_id:
            return [self.pool]
        found = Pool.objects.select_related("settings").in_bulk(self.pool_ids)
        return [found[pool_id] for pool_id in self.pool_ids if pool_id in found]

    def refusal_in(self, pool_id: int) -> str:
        """Why a job that named several of an engine's queues cannot run in this one's pool."""
        terms = self.terms_by_pool.get(str(pool_id), {})
        # Its past runs are charged by its one number of GPUs.
        if self.run_count and terms.get("gpus", self.gpus) != self.gpus:
            return f"It has run on {self.gpus} GPUs, and would take {terms['gpus']} here."
        return terms.get("refusal", "")

    def terms_in(self, pool_id: int) -> dict[str, object]:
        """The fields that it takes on in one of its pools."""
        return {} if self.refusal_in(pool_id) else self.terms_by_pool.get(str(pool_id), {})

    def as_in(self, pool: Pool) -> "Job":
        """A copy, as it would be in one of its pools. It is not for saving."""
        there = copy(self)
        for name, value in {"pool": pool, **self.terms_in(pool.pk)}.items():
            setattr(there, name, value)
        return there

    @property
    def first_try_or_own_id(self) -> int:
        return self.first_try_id or self.pk

    @property
    def has_sweeps_code(self) -> bool:
        """Its code version is from before its own submission, and only what its runs are compared with."""
        return bool(
            self.first_try_id and self.sweep_id and self.code_version and not self.code_version.is_snapshot
        )

    @property
    def ref(self) -> Ref:
        """What it is as a child or as a step: its whole sweep, or else its first try."""
        return Ref.of(self.first_try_or_own_id, self.sweep_id)

    @property
    def environment(self) -> dict[str, str]:
        """Its variables, without named secrets. Raises Unreadable if their key is gone."""
        return {name: value for each in self._variable_sources for name, value in each.variables.items()}

    @environment.setter
    def environment(self, variables: Mapping[str, str]) -> None:
        self.variables, self.has_sweeps_variables = variables, False

    @property
    def environment_names(self) -> list[str]:
        return sorted({name for each in self._variable_sources for name in each.variable_names})

    @property
    def is_environment_erased(self) -> bool:
        return any(each.are_variables_erased for each in self._variable_sources)

    @property
    def _variable_sources(self) -> list[HasVariables]:
        return [self.sweep, self] if self.has_sweeps_variables and self.sweep else [self]

    @property
    def all_excluded_nodes(self) -> list[str]:
        return [*self.excluded_nodes, *(self.sweep.excluded_nodes if self.sweep else [])]

    @property
    def full_note(self) -> str:
        """Only for those who may see its command."""
        return f"{self.note} {self.engine_error}".strip()

    @property
    def is_session(self) -> bool:
        return self.session != Session.NONE

    @property
    def is_queued(self) -> bool:
        return self.state in self.QUEUED

    @property
    def is_open(self) -> bool:
        return self.state in self.OPEN

    @property
    def needs_answer(self) -> bool:
        """Whether it is on hold because the portal cannot tell if its last run finished it."""
        return self.state == self.State.HELD and self.wait_kind == WaitKind.ANSWER

    @property
    def waits_for(self) -> WaitsFor | None:
        return (
            WaitsFor(WaitKind(self.wait_kind), self.wait_subject, self.wait_until) if self.wait_kind else None
        )

    @waits_for.setter
    def waits_for(self, cause: WaitsFor | None) -> None:
        self.wait_kind, self.wait_subject, self.wait_until = astuple(cause) if cause else ("", "", None)

    @property
    def protection(self) -> Protection:
        """Of its next run."""
        return protection_of(self, self.pool.settings.for_planner())

    @property
    def cpu_amount(self) -> Amount:
        """What a CPU job asks for."""
        return Amount(self.cpus, math.ceil(self.memory_gb * MB_PER_GB))

    def amount_per_gpu(self, parts: Collection[Amount]) -> Amount:
        """What it names, or else the least of its nodes' parts for each GPU."""
        return Amount(
            self.cpus_per_gpu or min(part.cpus for part in parts),
            round(self.memory_gb_per_gpu * MB_PER_GB) or min(part.memory_mb for part in parts),
        )

    @property
    def size_in_words(self) -> str:
        return format_gpus(self.gpus) if self.gpus else str(self.cpu_amount)

    @property
    def set_aside(self) -> int:
        """The GPU-seconds that the budget must cover for a funded start."""
        return set_aside(self.gpus, self.protection.covered_s, self.grace_s)

    def can_run_on(self, cluster: Cluster) -> bool:
        if self.built_in and not cluster.kind.is_on_portal_host:
            return False
        return (
            cluster.is_governed and bool(self.image) == cluster.kind.runs_images and self._may_go_to(cluster)
        )

    def _may_go_to(self, cluster: Cluster) -> bool:
        if self.cluster_id in (None, cluster.pk):
            return True
        follows_its_saves = self.pool_list_id and not self.terms_by_pool
        return bool(follows_its_saves and self.cluster and cluster.shares_saves_with(self.cluster))
