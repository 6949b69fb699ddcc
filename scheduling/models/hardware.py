"""Clusters, and the nodes and GPUs that their backends last reported."""

from django.db import models
from django.urls import reverse

from budgets.models import Pool
from gpuportal.core.models import User


class Cluster(models.Model):
    """Nodes of a pool behind one backend."""

    class Backend(models.TextChoices):
        LOCAL = "local", "This machine"
        SLURM = "slurm"
        KUBERNETES = "kubernetes"

    pool = models.ForeignKey(Pool, models.PROTECT, related_name="clusters")
    name = models.SlugField(max_length=40, unique=True)
    backend = models.CharField(max_length=20, choices=Backend, default=Backend.LOCAL)
    # Arguments for the backend: see scheduling/cluster_options.py.
    options = models.JSONField(default=dict, blank=True)
    # Null while the portal only watches it.
    governed_since = models.DateTimeField(null=True, blank=True)
    # An operator has given the scheduling back to the engine, for now.
    handed_back = models.BooleanField(default=False)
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
    def runs_images(self) -> bool:
        return self.backend == self.Backend.KUBERNETES

    @property
    def is_virtual(self) -> bool:
        return bool(self.options.get("virtual_nodes"))


class Node(models.Model):
    cluster = models.ForeignKey(Cluster, models.PROTECT, related_name="nodes")
    name = models.CharField(max_length=253, db_index=True)
    cpus = models.PositiveIntegerField(default=0)
    memory_mb = models.PositiveIntegerField(default=0)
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

    class Meta:
        constraints = [models.UniqueConstraint(fields=["cluster", "name"], name="one_node_per_name")]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("node", args=[self.pk])

    @property
    def is_draining(self) -> bool:
        return bool(self.drained_at or self.closed_because)


class Gpu(models.Model):
    node = models.ForeignKey(Node, models.PROTECT, related_name="gpus")
    index = models.PositiveSmallIntegerField()
    uuid = models.CharField(max_length=100)
    model = models.CharField(max_length=100)
    virtual = models.BooleanField(default=False)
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
