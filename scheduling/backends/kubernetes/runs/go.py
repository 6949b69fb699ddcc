"""Letting a gang's commands begin, once every one of its containers runs.

A Pod that is deleted while its kubelet creates it still starts, and one rank may start while another never
can. So a container does nothing until it has its go, and a run that fails to start has run no command.
"""

from collections.abc import Sequence
from dataclasses import replace
from datetime import datetime

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Api
from scheduling.backends.kubernetes.reading.pods import Pod, annotate


def give_go(api: Api, gang: Sequence[Pod | None], now: datetime) -> Sequence[Pod | None]:
    """Return the gang as it then is."""
    if not all(pod and _can_go(pod) for pod in gang):
        return gang
    return [_with_go(api, pod, now) if pod and pod.awaits_go else pod for pod in gang]


def _with_go(api: Api, pod: Pod, now: datetime) -> Pod:
    go = {names.GO: now.isoformat(timespec="seconds")}
    annotate(api, pod, go)
    return replace(pod, annotations={**pod.annotations, **go})


def _can_go(pod: Pod) -> bool:
    is_up = pod.started_at and not (pod.exit or pod.deleted_by or pod.annotations.get(names.ORDER))
    return bool(is_up or not pod.awaits_go)
