"""An exporter's own failure is not blamed on the API server that stands between."""

import httpx2
import pytest

from scheduling.backends.kubernetes import KubernetesBackend
from scheduling.backends.protocol import BackendError

POD = {
    "metadata": {"name": "dcgm"},
    "spec": {"nodeName": "n1", "containers": []},
    "status": {"phase": "Running"},
}


def silence():
    raise httpx2.ReadTimeout("timed out")


@pytest.mark.parametrize(
    ("answer", "said"),
    [
        (silence, "no answer came from the exporter dcgm:9400"),
        (lambda: httpx2.Response(401, text="Unauthorized"), "the exporter dcgm:9400 answered with 401"),
    ],
)
def test_the_exporter_is_named(tmp_path, monkeypatch, answer, said):
    def serve(request):
        return answer() if "/proxy/" in request.url.path else httpx2.Response(200, json={"items": [POD]})

    server = httpx2.Client(base_url="http://127.0.0.1", transport=httpx2.MockTransport(serve))
    monkeypatch.setattr("scheduling.backends.kubernetes.api.connection", lambda path: server)
    backend = KubernetesBackend(state_dir=tmp_path, install_id="7f", kubeconfig="/k", namespace="jobs")

    with pytest.raises(BackendError, match=said):
        list(backend.find_exporters("gpu", budget_s=10)("n1"))
