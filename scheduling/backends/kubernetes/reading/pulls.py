"""Which Pods wait for an image that is being pulled. Their status does not tell: only events do."""

import re
from collections.abc import Callable, Collection
from datetime import datetime, timedelta

from scheduling.backends.kubernetes.api import Json, Rejected
from scheduling.backends.protocol import BackendError

from .pods import Pod

# Most Pods start sooner, and a list of events is costly to the server.
WORTH_ASKING_AFTER = timedelta(seconds=4)

# A Pod's uid, its container's name, and the kubelet's words.
Pull = tuple[str, str, str]


def pulls_under_way(
    read_events: Callable[..., list[Pull]], pods: Collection[Pod], now: datetime
) -> dict[str, str]:
    """The kubelet's words, such as 'Pulling image "trainer:1"', by the Pod's uid."""
    slow = {
        pod.uid: pod
        for pod in pods
        if pod.unmade and pod.bound_at and pod.bound_at + WORTH_ASKING_AFTER <= now and not pod.ended
    }
    if not slow:
        return {}
    try:
        pulls = read_events(_parse, fields="involvedObject.kind=Pod,reason=Pulling")
    except BackendError as error:
        if isinstance(error, Rejected) and error.is_refusal:
            return {}  # the connection check tells of the missing right
        # Events often have an etcd of their own. Its trouble must not end a pull, or hide all other runs.
        return dict.fromkeys(slow, "It may be pulling its image. Kubernetes' events cannot be read.")
    # A pull that has failed, or is done, shows in the state of its container.
    return {uid: words for uid, container, words in pulls if uid in slow and container in slow[uid].unmade}


def _parse(event: Json) -> Pull:
    subject = event["involvedObject"]
    container = re.sub(r".*\{|\}", "", subject.get("fieldPath", ""))  # as in spec.containers{job}
    return subject.get("uid", ""), container, event.get("message", "")[:500]
