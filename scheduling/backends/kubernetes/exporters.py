"""dcgm-exporter's Pods, read through the API server: NVIDIA's charts give them no port on their nodes."""

from collections.abc import Iterator
from http import HTTPStatus

from scheduling.backends.protocol import BackendError

from .api import Api, Json, Rejected, Unreachable
from .options import Options

# As the exporter's own chart labels them, and as the GPU Operator does.
SELECTORS = ("app.kubernetes.io/name=dcgm-exporter", "app=nvidia-dcgm-exporter")
USUAL_PORT = 9400


class Exporters:
    """Only those of one namespace, since whoever can make a Pod elsewhere could report false faults."""

    def __init__(self, options: Options, namespace: str, budget_s: float) -> None:
        self._api, self._namespace = Api(options, budget_s=budget_s), namespace
        self._pods = f"/api/v1/namespaces/{namespace}/pods"
        found = [pod for labels in SELECTORS for pod in self._api.collect(self._pods, _place, labels=labels)]
        if not found:
            raise BackendError(f"{namespace} has no Pod with the label {' or '.join(SELECTORS)}.")
        self._by_node = dict(filter(None, found))

    def answer_of(self, node: str) -> Iterator[bytes]:
        if node not in self._by_node:
            raise BackendError(f"no exporter of {self._namespace} is running on it.")
        place = self._by_node[node]
        try:
            yield from self._api.stream("GET", f"{self._pods}/{place}/proxy/metrics")
        except Unreachable as error:  # the API server has just listed Pods, so it is hardly the silent one
            raise BackendError(f"no answer came from the exporter {place}.") from error
        except Rejected as error:
            raise BackendError(self._why_rejected(place, error)) from error

    def _why_rejected(self, place: str, error: Rejected) -> str:
        if error.code == HTTPStatus.FORBIDDEN:
            return (
                f"the portal may not get pods/proxy in {self._namespace}. "
                "Apply deploy/kubernetes/telemetry.yaml there, or set the chart's telemetry.namespace."
            )
        # The API server gives a reason for an error of its own, and passes on the exporter's as it is.
        if error.reason:
            return f"Kubernetes did not reach the exporter {place}: {error.message}"
        return f"the exporter {place} answered with {error.code}."


def _place(pod: Json) -> tuple[str, str] | None:
    """Its node, and its name and port as the proxy takes them. None unless it runs."""
    metadata, spec = pod["metadata"], pod["spec"]
    if pod.get("status", {}).get("phase") != "Running" or "deletionTimestamp" in metadata:
        return None
    ports = (port for container in spec["containers"] for port in container.get("ports", []))
    port = next((port["containerPort"] for port in ports if port.get("name") == "metrics"), USUAL_PORT)
    return spec["nodeName"], f"{metadata['name']}:{port}"
