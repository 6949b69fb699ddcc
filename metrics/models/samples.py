"""GPU samples. A row holds all of a node's GPUs, since a row for each would cost several times as much."""

from collections.abc import Iterable

import msgspec
from django.db import models
from django.db.models import Q

from metrics.collector.batch import GpuSample
from scheduling.models import Node


class _Packed(GpuSample, array_like=True):
    """Stored without the fields' names, so a new field of GpuSample goes last."""


_DECODER = msgspec.json.Decoder(list[_Packed])


def pack(gpus: Iterable[GpuSample]) -> str:
    return msgspec.json.encode([_Packed(*msgspec.structs.astuple(gpu)) for gpu in gpus]).decode()


def unpack(packed: str) -> list[GpuSample]:
    return list(_DECODER.decode(packed))


class NodeSample(models.Model):
    """One look at a node's GPUs, each under the portal's index for it."""

    node = models.ForeignKey(Node, models.CASCADE, related_name="+", db_index=False)
    at = models.DateTimeField(db_index=True)
    packed = models.TextField()
    # Whether it has been tied to runs and searched for faults.
    digested = models.BooleanField(default=False)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["node", "at"], name="one_sample_per_moment")]
        indexes = [models.Index(fields=["at"], condition=Q(digested=False), name="samples_to_digest")]

    def __str__(self) -> str:
        return f"Sample of {self.node} at {self.at}"


class NodeHour(models.Model):
    """The means of one clock hour's samples, which it replaces."""

    node = models.ForeignKey(Node, models.CASCADE, related_name="+", db_index=False)
    # The times of the first and the last of them.
    at = models.DateTimeField(db_index=True)
    until = models.DateTimeField()
    packed = models.TextField()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["node", "at"], name="one_mean_per_hour")]

    def __str__(self) -> str:
        return f"Samples of {self.node} from {self.at}"
