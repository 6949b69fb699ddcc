"""Which Pods wait for an image that is being pulled. Their status does not tell: only events do."""

import re
from collections.abc import Collection
from datetime import datetime, timedelta

from scheduling.backends.kubernetes.api import Api, Json, Rejected

from .pods import Pod

# Most Pods start sooner, and a list of events is costly to the server.
WORTH_ASKING_AFTER = timedelta(seconds=4)


def pulls_under_way(api: Api, pods: Collection[Pod], now: datetime) -> dict[str, str]:
    """The kubelet's words, such as 'Pulling image "trainer:1"', by the Pod's uid."""
    slow = {
        pod.uid: pod
        for pod in pods
        if pod.unmade and pod.bound_at and pod.bound_at + WORTH_ASKING_AFTER <= now and not pod.ended
    }
    if not slow:
        return {}
    try:
        pulls = api.collect(api.path("events"), _parse, fields="involvedObject.kind=Pod,reason=Pulling")
    except Rejected as error:
        if not error.is_refusal:
            raise
        return {}  # the connection check tells of the missing right
    # A pull that has failed, or is done, shows in the state of its container.
    return {uid: words for uid, container, words in pulls if uid in slow and container in slow[uid].unmade}


def _parse(event: Json) -> tuple[str, str, str]:
    subject = event["involvedObject"]
    container = re.sub(r".*\{|\}", "", subject.get("fieldPath", ""))  # as in spec.containers{job}
    return subject.get("uid", ""), container, event.get("message", "")[:500]
