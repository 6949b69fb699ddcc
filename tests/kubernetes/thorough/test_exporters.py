"""pods://, on a real API server."""

import pytest

from metrics.models import Feed, NodeSample
from metrics.models.samples import unpack
from metrics.telemetry.exporters import scrape, set_exporter
from tests.kubernetes.control_plane import DEPLOY
from tests.kubernetes.thorough.release import Release
from tests.lab import Lab
from tests.telemetry.exporter_stand_in import lines, serving

pytestmark = pytest.mark.kubernetes

OF_THE_CHART, OF_THE_OPERATOR = {"app.kubernetes.io/name": "dcgm-exporter"}, {"app": "nvidia-dcgm-exporter"}
# Set aside for examples. The API server hands it to its proxy, which is the stand-in.
POD_IP = "192.0.2.5"


@pytest.mark.parametrize("labels", [OF_THE_CHART, OF_THE_OPERATOR], ids=["chart", "operator"])
def test_each_step_of_the_set_up_is_named_until_the_exporter_is_read(db, sandbox, labels):
    def add_pod(name, node, phase, labels):
        container = {"name": "it", "image": "it", "ports": [{"name": "metrics", "containerPort": 9401}]}
        pod = {
            "metadata": {"name": name, "labels": labels},
            "spec": {"nodeName": node, "containers": [container]},
        }
        sandbox.call("POST", f"{place.path}/pods", pod)
        status = {"phase": phase, "podIP": POD_IP, "podIPs": [{"ip": POD_IP}]}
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
    assert error().startswith("Kubernetes did not reach the exporter dcgm:9401")

    with serving(sandbox.plane.pod_network_port) as exporter:
        # The server passes on the Host that it was asked for.
        address = sandbox.plane.url.replace("https:", "http:")
        exporter.pages[f"{address}/metrics"] = lines("dcgm", GPU_UTIL_RATIO=0.5)
        assert error().startswith("1 of 2 nodes were not read. gpu-2: no exporter")
    assert unpack(NodeSample.objects.get(node__name="gpu-1").packed)[0].utilization == 50
