"""Letting a gang's commands begin, once every one of its containers runs.

A Pod that is deleted while its kubelet creates it still starts, and one rank may start while another never
can. So a container does nothing until it has its go, and a run that fails to start has run no command.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import UTC, datetime

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Api
from scheduling.backends.kubernetes.reading.pods import Pod


def give_go(api: Api, gang: Sequence[Pod | None]) -> Sequence[Pod | None]:
    """Return the gang as it then is."""
    if not all(pod and _can_go(pod) for pod in gang):
        return gang
    return [_with_go(api, pod) if pod and pod.awaits_go else pod for pod in gang]


def _with_go(api: Api, pod: Pod) -> Pod:
    now = datetime.now(UTC).isoformat(timespec="seconds")
    # The charge counts from it, so a dispatcher that was held up must not write over another's.
    api.swap(api.path("pods", pod.name), ("metadata", "annotations", names.GO), old="", new=now)
    return replace(pod, annotations={**pod.annotations, names.GO: now})


def _can_go(pod: Pod) -> bool:
    is_up = pod.started_at and not (pod.exit or pod.deleted_by or pod.annotations.get(names.ORDER))
    return bool(is_up or not pod.awaits_go)
