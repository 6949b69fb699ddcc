"""When a Pod's node was last heard from, noted on the Pod while the node is silent.

A node that comes back from a restart dates its containers' ends to its return, or wipes their status, and
Kubernetes forgets the silence. A lost run is charged only up to this note.
"""

from collections.abc import Collection, Mapping
from contextlib import suppress
from datetime import datetime

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Api, Rejected
from scheduling.backends.kubernetes.reading.nodes import Node
from scheduling.backends.kubernetes.reading.pods import Pod, annotate, time_of

LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-node-lease/leases"


def note_silences(api: Api, pods: Collection[Pod], nodes: Mapping[str, Node]) -> None:
    for pod in pods:
        if (node := nodes.get(pod.node)) is None:
            continue
        note = pod.annotations.get(names.SILENT)
        if not note and node.is_silent and (heard_at := _last_heard_from(api, node)):
            annotate(api, pod, {names.SILENT: f"{heard_at.isoformat()} {node.boot_id}"})
        elif note and not node.is_silent and note.partition(" ")[2] == node.boot_id:
            annotate(api, pod, {names.SILENT: None})  # it did not restart, so its Pods ran on


def silent_since(pod: Pod) -> datetime | None:
    return time_of(pod.annotations.get(names.SILENT, "").partition(" ")[0])


def _last_heard_from(api: Api, node: Node) -> datetime | None:
    """A kubelet renews its Lease every 10 s. Its node is marked as silent only 50 s after the last time."""
    lease = None
    with suppress(Rejected):  # the connection check tells of the missing right
        lease = api.get(f"{LEASES}/{node.name}")
    renewed_at = time_of((lease or {}).get("spec", {}).get("renewTime"))
    return min(filter(None, (renewed_at, node.since)), default=None)
