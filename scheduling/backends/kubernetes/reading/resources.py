"""Amounts of CPU, memory and GPUs, counted as the scheduler counts them."""

import functools
from collections import Counter
from collections.abc import Mapping

from lightkube.utils.quantity import parse_quantity

from scheduling.backends.kubernetes.api import Json

MEBIBYTE = 2**20


def thousandths(quantities: Mapping[str, object] | None) -> Counter[str]:
    """By resource. A thousandth is the finest unit that Kubernetes keeps."""
    return Counter({name: _parse(str(quantity)) for name, quantity in (quantities or {}).items()})


def requests_of(pod_spec: Json) -> Counter[str]:
    """Init containers take turns before the others, except sidecars, which stay."""
    lasting: Counter[str] = Counter()
    peak: Counter[str] = Counter()
    for container in pod_spec.get("initContainers", []):
        peak |= lasting + _requests(container)
        if container.get("restartPolicy") == "Always":
            lasting += _requests(container)
    for container in pod_spec.get("containers", []):
        lasting += _requests(container)
    return (lasting | peak | _requests(pod_spec)) + thousandths(pod_spec.get("overhead"))


def _requests(owner: Json) -> Counter[str]:
    resources = owner.get("resources", {})
    return thousandths(resources.get("limits", {}) | resources.get("requests", {}))


@functools.lru_cache(maxsize=1024)
def _parse(quantity: str) -> int:
    return int((parse_quantity(quantity) or 0) * 1000)
