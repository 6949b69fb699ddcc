import json
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest
import yaml

from scheduling.backends.kubernetes import KubernetesBackend
from scheduling.backends.kubernetes.reading import mirrors
from tests.kubernetes import recordings
from tests.kubernetes.control_plane import ControlPlane
from tests.kubernetes.harness import KubernetesHarness
from tests.kubernetes.kubelet import PODS
from tests.kubernetes.sandbox import TEMPLATE, Cluster
from tests.vm.kubernetes.nodes import IMAGE, start_nodes
from tests.vm.machine import HOST
from tests.waiting import wait_for


def template(*, mounts=(), **more):
    """The shipped one, for a runtime that is too old for Strict. Each argument adds to a list of its spec."""
    spec = yaml.safe_load(TEMPLATE)["spec"] | {"securityContext": {"supplementalGroupsPolicy": "Merge"}}
    spec["containers"][0]["image"] = IMAGE
    spec["containers"][0]["volumeMounts"] += mounts
    return yaml.dump({"spec": spec | {key: spec.get(key, []) + added for key, added in more.items()}})


class PatientHarness(KubernetesHarness):
    def wait_for(self, condition):
        return wait_for(condition, 600, every_s=1)

    def wait_for_log(self, text, key="run-1", rank=0):
        """Each look at a log takes the emulated kubelet's time from the Pod that it is starting."""
        self.wait_for(lambda: (report := self.report(key)) and report.started_at)
        super().wait_for_log(text, key, rank)


@pytest.fixture(scope="session")
def running_cluster():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuportal-test-")))
        (folder / "volume").mkdir(0o755)
        plane = ControlPlane(folder, real_nodes_see_it_at=HOST)
        stack.callback(plane.stop)
        plane.start()
        yield Cluster(plane, folder / "volume", "/shared"), start_nodes(stack, plane, folder / "volume")


@pytest.fixture
def nodes(running_cluster):
    return running_cluster[1]


@pytest.fixture
def real(running_cluster):
    cluster, nodes = running_cluster
    for node in nodes.values():
        node.wait_until_ready()
    cluster.clear_what_runs_left()
    yield cluster
    for name in cluster.names_of("pods"):
        cluster.remove_pod(name, grace_s=1)
    wait_for(lambda: not cluster.pods(), 600, every_s=1)
    mirrors._mirrors.clear()  # the next test uses the same keys


@pytest.fixture
def kubernetes(real, tmp_path):
    options = real.options | {"pod_template": template()}
    backend = KubernetesBackend(state_dir=tmp_path / "kubernetes", install_id="test", **options)
    return PatientHarness(backend, unix_account="daemon", image=IMAGE)


@pytest.fixture
def record(real, request):
    """`record(name)` keeps all that the kubelet has said of the first Pod, for the stand-in to replay."""
    since = real.call("GET", PODS)["metadata"]["resourceVersion"]

    def keep(name):
        if not request.config.getoption("record"):
            return
        query = {"watch": "true", "resourceVersion": since, "timeoutSeconds": 2}
        answer = real.plane.admin.get(PODS, params=query | {"fieldSelector": "metadata.name=gp-run-1-0"})
        said = [json.loads(line)["object"]["status"] for line in answer.text.splitlines()]
        node = real.call("GET", "/api/v1/nodes/gpu-1")["status"]["nodeInfo"]
        source = f"kubelet {node['kubeletVersion']} with {node['containerRuntimeVersion']}"
        recordings.write(name, [status for status in said if "startTime" in status], source)

    return keep
