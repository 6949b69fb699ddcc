"""Clusters, and the nodes and GPUs that their backends last reported."""

from django.apps import apps
from django.db import models
from django.urls import reverse

from budgets.models import Pool
from gpuportal.core import clock
from gpuportal.core.models import User
from scheduling.backends import registry
from scheduling.backends.kind import BackendKind

from .keys import new_key


class Cluster(models.Model):
    """Nodes of a pool behind one backend."""

    pool = models.ForeignKey(Pool, models.PROTECT, related_name="clusters")
    name = models.SlugField(max_length=40, unique=True)
    # Marks what the portal starts there, since other portals and clusters may use the same engine.
    key = models.CharField(max_length=40, default=new_key, editable=False)
    backend = models.CharField(max_length=20, choices=registry.choices)
    # Arguments for the backend: its kind declares them.
    options = models.JSONField(default=dict, blank=True)
    # Null while the portal only watches it.
    governed_since = models.DateTimeField(null=True, blank=True)
    # An operator has given the scheduling back to the engine, for now.
    handed_back = models.BooleanField(default=False)
    # The engine's dead man's switch as last renewed: a `SwitchState`, or empty without one, and in words.
    fail_open = models.CharField(max_length=10, blank=True)
    fail_open_note = models.TextField(blank=True)
    fail_open_checked_at = models.DateTimeField(null=True, blank=True)
    observed_at = models.DateTimeField(null=True, blank=True)
    # Why the last observation failed, or empty.
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("cluster", args=[self.name])

    @property
    def is_governed(self) -> bool:
        return self.governed_since is not None

    @property
    def governed_accounts(self) -> list[str]:
        """The engine's accounts whose jobs the portal governs, or would. Empty for all of them."""
        return self.options.get("accounts", "").replace(",", " ").split()

    @property
    def is_left_to_slurm(self) -> bool:
        """Whether Slurm schedules some or all of its jobs by itself."""
        return self.kind.has_sacct and (not self.is_governed or bool(self.governed_accounts))

    @property
    def takes_orders(self) -> bool:
        """Whether anything can be started or stopped there now."""
        return self.is_governed and not self.handed_back and not self.error

    @property
    def state(self) -> str:
        if self.error:
            return "unreachable"
        if not self.is_governed:
            return "watched"
        return "handed back" if self.handed_back else "governed"

    @property
    def kind(self) -> BackendKind:
        return registry.KINDS[self.backend]

    @property
    def submit_command(self) -> str:
        """For submitting to its engine directly, if the portal governs such jobs."""
        return self.kind.submit_command.format_map(self.options) if self.is_governed else ""

    @property
    def take_back_command(self) -> str:
        return self.kind.take_back_command.format_map(self.options)

    @property
    def is_virtual(self) -> bool:
        return bool(self.options.get("virtual_nodes"))

    def shares_saves_with(self, other: "Cluster") -> bool:
        """Whether a job finds here the checkpoint folder that it had there."""
        if self.kind is not other.kind or not (place := self.kind.place_of_saves):
            return self.pk == other.pk
        return place(self.options) == place(other.options)


# It answers, and neither on-call nor its engine has drained it.
IS_UP = models.Q(reachable=True, drained_at=None, closed_because="")


class NodeQuerySet(models.QuerySet["Node"]):
    def in_service(self) -> "NodeQuerySet":
        """Those that take new work now, if their cluster does."""
        in_maintenance = apps.get_model("scheduling", "Maintenance").objects.at(clock.now())
        return self.filter(IS_UP).exclude(pk__in=self.model.objects.filter(maintenance__in=in_maintenance))

    def closed_by_faults(self) -> "NodeQuerySet":
        """See `Node.is_closed_by_fault`."""
        faulty = self.exclude(faults={}).filter(cluster__governed_since__isnull=False)
        return faulty.exclude(cluster__backend__in=registry.where_portal_picks_gpus())


class Node(models.Model):
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="nodes")
    name = models.CharField(max_length=253, db_index=True)
    cpus = models.PositiveIntegerField(default=0)
    memory_mb = models.PositiveIntegerField(default=0)
    # Its engine gives out CPUs in multiples of this.
    threads_per_core = models.PositiveSmallIntegerField(default=1)
    # What outside work holds for now, besides those.
    outside_cpus = models.PositiveIntegerField(default=0)
    outside_memory_mb = models.PositiveIntegerField(default=0)
    # [[start, end], ...] in Unix seconds: when its engine has it reserved, as for maintenance.
    reserved = models.JSONField(default=list, blank=True)
    labels = models.JSONField(default=list, blank=True)
    switch = models.CharField(max_length=100, blank=True)
    address = models.CharField(max_length=253, blank=True)
    reachable = models.BooleanField(default=True)
    # Why its engine starts nothing new on it. The portal then treats it as draining.
    closed_because = models.TextField(blank=True)
    # Counts of its GPUs and a digest of their last report, so that a cycle need not read every GPU.
    installed_gpus = models.PositiveIntegerField(default=0)
    usable_gpus = models.PositiveIntegerField(default=0)
    gpus_digest = models.CharField(max_length=64, blank=True)

    drained_at = models.DateTimeField(null=True, blank=True)
    # None for a node that a hardware fault has drained.
    drained_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    drain_reason = models.TextField(blank=True)
    # When it was first seen empty in this drain.
    emptied_at = models.DateTimeField(null=True, blank=True)
    # A fault from before this has been dealt with, however late it is reported.
    resumed_at = models.DateTimeField(null=True, blank=True)
    # {"0": ["Xid 79, fell off the bus"]}: by GPU index, all that went wrong since it was last repaired.
    faults = models.JSONField(default=dict, blank=True)

    objects = NodeQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_node_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("node", args=[self.pk])

    @property
    def is_draining(self) -> bool:
        return bool(self.drained_at or self.closed_because)

    @property
    def is_closed_by_fault(self) -> bool:
        """An engine picks a run's GPUs itself, so the only way to keep runs off one is to start none here."""
        return bool(self.faults) and self.cluster.is_governed and not self.cluster.kind.portal_picks_gpus

    @property
    def fault_count(self) -> int:
        return sum(map(len, self.faults.values()))

    @property
    def fault_sentences(self) -> list[str]:
        return [self.describe_fault(index) for index in sorted(map(int, self.faults))]

    def fault_of(self, index: int) -> str:
        return "; ".join(self.faults.get(str(index), ()))

    def describe_fault(self, index: int) -> str:
        return f"GPU {index} of {self}: {self.fault_of(index)}."


class Gpu(models.Model):
    node = models.ForeignKey(Node, models.PROTECT, related_name="gpus")
    index = models.PositiveSmallIntegerField()
    uuid = models.CharField(max_length=100)
    model = models.CharField(max_length=100)
    virtual = models.BooleanField(default=False)
    # Its backend reports it as working, and it is not among its node's faults.
    healthy = models.BooleanField(default=True)
    # Work on it that the portal did not start, or empty.
    outside_holder = models.TextField(blank=True)

    class Meta:
        verbose_name = "GPU"
        constraints = [models.UniqueConstraint(fields=["node", "index"], name="one_gpu_per_index")]

    def __str__(self) -> str:
        return f"{self.node} GPU {self.index}"

    def get_absolute_url(self) -> str:
        return reverse("gpu", args=[self.pk])
