"""Where a cluster's samples come from, and what is remembered from one sample to the next."""

import msgspec
from django.db import models

from metrics.collector.batch import Process
from scheduling.models import Cluster, Node


class Feed(models.Model):
    """A cluster's telemetry. Whoever digests its samples locks this row."""

    cluster = models.OneToOneField(Cluster, models.CASCADE, primary_key=True, related_name="feed")
    exporter_url = models.CharField(
        "dcgm-exporter's address",
        max_length=1000,
        blank=True,
        help_text="Such as http://{node}:9400/metrics, where {node} stands for each node. Without {node}, "
        "one address must serve all nodes, as Prometheus's /federate does. Leave it empty to use collectors.",
    )
    # Why some nodes could not be read last time, or empty.
    error = models.TextField(blank=True)

    def __str__(self) -> str:
        return f"Telemetry of {self.cluster}"


class GpuWatch(msgspec.Struct, array_like=True, omit_defaults=True):
    """Times are Unix seconds."""

    # See telemetry/holders.py.
    holder: tuple[str, int] | None = None
    # The first of an unbroken series of idle samples under this holder.
    idle_since: int | None = None
    busy_at: int | None = None
    ecc_uncorrected: int = 0
    last_xid: int = 0
    remap_failed: bool = False
    # Processes on it while no run holds it, and since when.
    strays: list[tuple[Process, int]] = []


_DECODER = msgspec.json.Decoder(dict[int, GpuWatch])


class NodeWatch(models.Model):
    """A node's GPUs as of its newest digested sample."""

    node = models.OneToOneField(Node, models.CASCADE, primary_key=True, related_name="+")
    at = models.DateTimeField()
    packed = models.TextField(default="{}")

    class Meta:
        verbose_name_plural = "node watches"

    def __str__(self) -> str:
        return f"Watch on {self.node}"

    def unpack(self) -> dict[int, GpuWatch]:
        return _DECODER.decode(self.packed)

    def pack(self, gpus: dict[int, GpuWatch]) -> None:
        self.packed = msgspec.json.encode(gpus).decode()
