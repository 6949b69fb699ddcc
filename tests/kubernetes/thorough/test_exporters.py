"""pods://, on a real API server.

The server refuses to proxy to a loopback address, and these tests give it no other. So they end at that
refusal, which comes after it has checked the portal's rights and found the Pod. tests/telemetry/test_dcgm.py
has the exporter's answer.
"""

import socket

import pytest

from metrics.models import Feed
from metrics.telemetry.exporters import scrape, set_exporter
from tests.kubernetes.control_plane import DEPLOY
from tests.kubernetes.thorough.release import Release
from tests.lab import Lab

pytestmark = pytest.mark.kubernetes

OF_THE_CHART, OF_THE_OPERATOR = {"app.kubernetes.io/name": "dcgm-exporter"}, {"app": "nvidia-dcgm-exporter"}


@pytest.fixture
def port():
    """One that this test holds."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield held.getsockname()[1]


@pytest.mark.parametrize("labels", [OF_THE_CHART, OF_THE_OPERATOR], ids=["chart", "operator"])
def test_each_step_of_the_set_up_is_named_until_the_server_tries_the_pod(db, sandbox, port, labels):
    def add_pod(name, node, phase, labels):
        container = {"name": "it", "image": "it", "ports": [{"name": "metrics", "containerPort": port}]}
        pod = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"nodeName": node, "containers": [container]},
        }
        sandbox.call("POST", f"{place.path}/pods", pod)
        status = {"phase": phase, "podIP": "127.0.0.1", "podIPs": [{"ip": "127.0.0.1"}]}
        sandbox.call("PATCH", f"{place.path}/pods/{name}/status", {"status": status})

    def error():
        scrape(cluster.pk)
        return Feed.objects.get().error.removeprefix("2 of 2 nodes were not read. gpu-1: ")

    place, lab = Release(sandbox.plane), Lab(backend="kubernetes", options=sandbox.options)
    place.kubectl("label", "namespace", place.namespace, "pod-security.kubernetes.io/enforce-")
    cluster = lab.pool.clusters.get()
    set_exporter(actor=lab.director, cluster=cluster, exporter_url=f"pods://{place.namespace}")

    add_pod("validator", "gpu-1", "Running", {"app": "validator"})
    assert error().startswith(f"{place.namespace} has no Pod with the label")

    add_pod("starting", "gpu-1", "Pending", labels)
    add_pod("leaving", "gpu-1", "Running", labels)
    sandbox.call("DELETE", f"{place.path}/pods/leaving")
    assert error() == f"no exporter of {place.namespace} is running on it."

    add_pod("dcgm", "gpu-1", "Running", labels)
    assert "Apply deploy/kubernetes/telemetry.yaml there" in error()

    place.kubectl("apply", "-f", DEPLOY / "telemetry.yaml")
    assert error() == f"Kubernetes did not reach the exporter dcgm:{port}: address not allowed"
