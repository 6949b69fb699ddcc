import secrets
import socket
import subprocess
import tempfile
from contextlib import ExitStack
from pathlib import Path

import pytest

from scheduling.backends.kubernetes import KubernetesBackend
from scheduling.backends.kubernetes.api import connection
from scheduling.backends.kubernetes.reading import mirrors
from tests.kubernetes.control_plane import ControlPlane
from tests.kubernetes.harness import KubernetesHarness
from tests.kubernetes.kubelet import Kubelet
from tests.kubernetes.sandbox import Sandbox


@pytest.fixture(scope="session")
def running_sandbox():
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="gpuportal-test-")))
        plane = ControlPlane(folder)
        if subprocess.run(["unshare", "--mount", "--pid", "--fork", "true"]).returncode:
            pytest.fail("The stand-in kubelet needs root, with mount and pid namespaces.", pytrace=False)
        stack.callback(plane.stop)
        plane.start()
        yield Sandbox(plane, stack.enter_context(Kubelet(plane, folder / "pods")), folder / "volume")


@pytest.fixture
def sandbox(running_sandbox):
    running_sandbox.reset()
    yield running_sandbox
    mirrors._mirrors.clear()  # the next test uses the same keys


@pytest.fixture
def kubernetes(sandbox, tmp_path):
    """Under the token of the shipped roles. `daemon` is a researcher."""
    backend = KubernetesBackend(state_dir=tmp_path / "kubernetes", install_id="test", **sandbox.options)
    return KubernetesHarness(backend, unix_account="daemon", image="registry.test/trainer:1")


@pytest.fixture
def hooks(sandbox):
    """Functions put in "request" or "response" see all that passes between the backend and the server."""
    client = connection(sandbox.plane.kubeconfig)
    yield client.event_hooks
    client.event_hooks = {}


@pytest.fixture
def server_down(sandbox):
    """A kubeconfig for a port that this test holds, and does not listen on."""
    with socket.socket() as held:
        held.bind(("127.0.0.1", 0))
        yield sandbox.plane.write_kubeconfig(
            "down", "token", url=f"https://127.0.0.1:{held.getsockname()[1]}"
        )


@pytest.fixture
def watchers_kubeconfig(sandbox):
    """For an account with the role of watch.yaml alone."""
    plane, name = sandbox.plane, f"watcher-{secrets.token_hex(4)}"
    plane.kubectl("create", "serviceaccount", name)
    plane.kubectl(
        "create",
        "clusterrolebinding",
        name,
        "--clusterrole=gpuportal-watch",
        f"--serviceaccount=default:{name}",
    )
    return plane.write_kubeconfig(name, plane.kubectl("create", "token", name).strip())
