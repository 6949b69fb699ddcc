"""What the portal reads from a Pod, its own or anyone's."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Self

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Api, Json

from .resources import requests_of


@dataclass(frozen=True)
class Exit:
    """How a container ended."""

    code: int
    reason: str
    message: str


@dataclass(frozen=True, kw_only=True)
class Pod:
    uid: str
    namespace: str
    name: str
    labels: Mapping[str, str]
    annotations: Mapping[str, str]
    requests: Counter[str]
    # Empty until the scheduler has bound it.
    node: str
    gated: bool
    # It holds its GPUs until then, even if it has been deleted.
    ended: bool
    bound_at: datetime | None
    # When its grace ends, if it has been deleted.
    deleted_by: datetime | None
    # When its last container ended.
    finished_at: datetime | None
    # Why Kubernetes evicted it, or turned it away.
    disruption: str

    # The rest is about the job's container, in a Pod of the portal's.
    meant_for: str
    started_at: datetime | None
    exit: Exit | None
    waits_for: str
    # Its containers, init containers too, that are still to be made, and of which nothing bad is known.
    unmade: frozenset[str]

    @classmethod
    def parse(cls, pod: Json) -> Self:
        metadata, spec, status = pod["metadata"], pod["spec"], pod.get("status", {})
        conditions = {condition["type"]: condition for condition in status.get("conditions", [])}
        states = {each["name"]: each.get("state", {}) for each in status.get("containerStatuses", [])}
        job = states.get(names.CONTAINER, {})
        end = job.get("terminated")
        node = spec.get("nodeName", "")
        scheduled_at = conditions.get("PodScheduled", {}).get("lastTransitionTime")
        ends = (time_of(state.get("terminated", {}).get("finishedAt")) for state in states.values())
        # A kubelet that evicts a Pod may remove its containers before it has read their ends.
        failed_at = conditions.get("Ready", {}).get("lastTransitionTime") if _is_evicted(status) else None
        return cls(
            uid=metadata["uid"],
            namespace=metadata["namespace"],
            name=metadata["name"],
            labels=metadata.get("labels", {}),
            annotations=metadata.get("annotations", {}),
            requests=requests_of(spec),
            node=node,
            gated={"name": names.GATE} in spec.get("schedulingGates", []),
            ended=status.get("phase") in ("Succeeded", "Failed")
            or (not node and "deletionTimestamp" in metadata),
            bound_at=time_of(scheduled_at or metadata["creationTimestamp"]) if node else None,
            deleted_by=time_of(metadata.get("deletionTimestamp")),
            finished_at=max(filter(None, ends), default=time_of(failed_at)),
            disruption=_disruption(status, conditions.get("DisruptionTarget", {})),
            meant_for=node or _required_node(spec),
            started_at=time_of((end or job.get("running", {})).get("startedAt")),
            exit=Exit(end["exitCode"], end.get("reason", ""), end.get("message", "")) if end else None,
            waits_for=_waits_for(status, job) if node else _told(conditions.get("PodScheduled", {})),
            unmade=_unmade(status),
        )

    @property
    def awaits_go(self) -> bool:
        return self.annotations.get(names.GO) == ""

    @property
    def began_at(self) -> datetime | None:
        """When the job's command was let begin. A kubelet may forget that its container ever started."""
        if names.GO in self.annotations:
            return time_of(self.annotations[names.GO])
        return self.started_at and self.bound_at  # a Pod that tidies, or one from before an upgrade

    @property
    def holds_resources(self) -> bool:
        return bool(self.node) and not self.ended

    @property
    def log_is_readable(self) -> bool:
        """The kubelet drops a deleted Pod's log as soon as the Pod has ended."""
        return self.started_at is not None and not (self.ended and self.deleted_by)


def pods_of_run(api: Api, install_id: str, run_key: str) -> list[Pod]:
    selector = ",".join(f"{label}={value}" for label, value in names.labels_of(install_id, run_key).items())
    return api.collect(api.path("pods"), Pod.parse, labels=selector)


def annotate(api: Api, pod: Pod, annotations: Mapping[str, str | None]) -> None:
    """None removes one."""
    api.patch(api.path("pods", pod.name), {"metadata": {"annotations": annotations}})


def time_of(text: str | None) -> datetime | None:
    """A container that could not be started is said to have started in 1970."""
    moment = datetime.fromisoformat(text) if text else None
    return moment if moment and moment.year > 1970 else None


def _is_evicted(status: Json) -> bool:
    return (status.get("phase"), status.get("reason")) == ("Failed", "Evicted")


def _told(status: Json) -> str:
    return ": ".join(status[part] for part in ("reason", "message") if status.get(part))[:500]


def _disruption(status: Json, condition: Json) -> str:
    if condition.get("status") == "True":
        return _told(condition)
    return _told(status) if status.get("phase") == "Failed" else ""


def _waits_for(status: Json, job_state: Json) -> str:
    for container in status.get("initContainerStatuses", []):
        state = container.get("state", {})
        if code := state.get("terminated", {}).get("exitCode"):
            return f"The init container {container['name']} exited with code {code}."
        if state.get("waiting", {}).get("message"):
            return _told(state["waiting"])
    return _told(job_state.get("waiting", {}))


def _unmade(status: Json) -> frozenset[str]:
    containers = status.get("initContainerStatuses", []) + status.get("containerStatuses", [])
    reasons = {each["name"]: each.get("state", {}).get("waiting", {}).get("reason") for each in containers}
    return frozenset(name for name in reasons if reasons[name] in ("ContainerCreating", "PodInitializing"))


def _required_node(spec: Json) -> str:
    try:
        required = spec["affinity"]["nodeAffinity"]["requiredDuringSchedulingIgnoredDuringExecution"]
        return str(required["nodeSelectorTerms"][0]["matchFields"][0]["values"][0])
    except (KeyError, IndexError):
        return ""
