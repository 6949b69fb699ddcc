"""What the portal reads from a Node."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from scheduling.backends.kubernetes.api import Json

from .pods import time_of
from .resources import thousandths


@dataclass(frozen=True, kw_only=True)
class Node:
    name: str
    labels: Mapping[str, str]
    capacity: Counter[str]
    # A device plugin leaves unhealthy GPUs out of this.
    allocatable: Counter[str]
    ready: bool
    # Its kubelet has not been heard from. One that says that it is not ready is not silent.
    is_silent: bool
    # When either of those last changed.
    since: datetime | None
    boot_id: str
    cordoned: bool
    taints: Sequence[Json]
    # Whether its runtime can keep an image's /etc/group from adding to a job's groups.
    has_strict_groups: bool
    # Such as (1, 34).
    kubelet_version: tuple[int, ...]

    @classmethod
    def parse(cls, node: Json) -> Self:
        spec, status = node.get("spec", {}), node.get("status", {})
        ready: Json = next((each for each in status.get("conditions", []) if each["type"] == "Ready"), {})
        version = status.get("nodeInfo", {}).get("kubeletVersion", "")
        return cls(
            name=node["metadata"]["name"],
            labels=node["metadata"].get("labels", {}),
            capacity=thousandths(status.get("capacity")),
            allocatable=thousandths(status.get("allocatable")),
            ready=ready.get("status") == "True",
            is_silent=ready.get("status") == "Unknown",
            since=time_of(ready.get("lastTransitionTime")),
            boot_id=status.get("nodeInfo", {}).get("bootID", ""),
            cordoned=spec.get("unschedulable", False),
            taints=spec.get("taints", []),
            has_strict_groups=status.get("features", {}).get("supplementalGroupsPolicy", False),
            kubelet_version=tuple(map(int, re.findall(r"\d+", version)[:2])),
        )

    @property
    def refuses_strict_groups(self) -> bool:
        """An older kubelet runs such a Pod, and ignores what it asks for."""
        return not self.has_strict_groups and self.kubelet_version >= (1, 33)

    def why_not_whole(self, gpu_resource: str) -> str:
        """With time-slicing or MPS, NVIDIA's device plugin offers each GPU several times."""
        replicas = self.labels.get(f"{gpu_resource.removesuffix('.shared')}.replicas", "")
        if self.capacity[gpu_resource] and replicas.isdecimal() and int(replicas) > 1:
            return f"{self.name} offers each GPU {replicas} times, and the portal gives out only whole GPUs."
        return ""

    def closed_because(self, tolerations: Sequence[Json], *, strict_groups: bool) -> str:
        if self.cordoned:
            return "Cordoned in Kubernetes."
        if strict_groups and self.refuses_strict_groups:
            return "Its container runtime is too old for supplementalGroupsPolicy: Strict."
        for taint in self.taints:
            if taint["effect"] != "PreferNoSchedule" and not any(_tolerates(it, taint) for it in tolerations):
                value = f"={taint['value']}" if taint.get("value") else ""
                return f"Tainted {taint['key']}{value}:{taint['effect']} in Kubernetes."
        return ""


def _tolerates(toleration: Json, taint: Json) -> bool:
    return (
        toleration.get("effect", "") in ("", taint["effect"])
        and toleration.get("key", "") in ("", taint["key"])
        and (toleration.get("operator") == "Exists" or toleration.get("value", "") == taint.get("value", ""))
    )
