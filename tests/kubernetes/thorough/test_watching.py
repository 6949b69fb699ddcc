"""The dispatcher's mirrors of Pods and Nodes: what they save, and that a stale one misleads nobody."""

import json
import math
import threading
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest

from scheduling.backends.kubernetes.api import ALL_PODS, NODES, Api, Rejected
from scheduling.backends.kubernetes.reading import mirrors, observing, pulls
from scheduling.backends.protocol import BackendError, Rank, RunState, Severity
from tests.backends.harness import STAY
from tests.kubernetes.kubelet import PODS
from tests.kubernetes.sandbox import OUTSIDE_PODS
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes


def is_watch(request):
    return "watch" in request.url.params


def watchers():
    return {thread for thread in threading.enumerate() if thread.name.startswith("watch ")}


def outside(kubernetes, *keys):
    return [work.name for work in kubernetes.look(*keys).outside]


def start_running(kubernetes, **changes):
    """Its command has begun too. A stop that came between its go and that would be a failed start."""
    kubernetes.start_until_ready(f"echo ready; {STAY}", **changes)
    wait_for(lambda: kubernetes.report().state == RunState.RUNNING)


@pytest.fixture(autouse=True)
def trusted_however_slow_the_machine(monkeypatch):
    monkeypatch.setattr(mirrors, "TRUSTED_S", math.inf)


@pytest.fixture
def asked(hooks):
    """The path of each request that is no watch."""
    paths = []
    hooks["request"].append(lambda request: is_watch(request) or paths.append(request.url.path))
    return paths


@pytest.fixture
def hang(kubernetes, hooks):
    """Call it, and the mirrors stay as the cluster is then, with no sign that anything is wrong."""
    over = threading.Event()

    def hang():
        hooks["request"].append(lambda request: is_watch(request) and over.wait())
        mirrors._mirrors.clear()
        kubernetes.look()

    yield hang
    mirrors._mirrors.clear()
    over.set()


def test_an_idle_look_lists_nothing_from_one_watch_to_the_next(kubernetes, sandbox, hooks, asked):
    def idle_look():
        asked.clear()
        observation = kubernetes.look("run-1")
        return asked == ["/readyz"] and observation

    sandbox.add_outside_pod("theirs", "gpu-2", gpus=1)
    start_running(kubernetes)
    observation, watched = wait_for(idle_look), []
    hooks["request"].append(lambda request: is_watch(request) and watched.append(request.url.path))

    wait_for(lambda: watched.count(ALL_PODS) >= 2 and watched.count(NODES) >= 2)

    assert idle_look() == observation == kubernetes.backend.observe([kubernetes.ref()])


def test_changes_are_seen_without_a_list(kubernetes, sandbox, asked):
    kubernetes.reconfigure(node_selector="rack")
    kubernetes.look()
    asked.clear()

    sandbox.add_outside_pod("theirs", "gpu-1", gpus=1)
    wait_for(lambda: outside(kubernetes) == ["pod theirs"])
    sandbox.remove_pod("theirs", "default")
    wait_for(lambda: outside(kubernetes) == [])
    sandbox.change_node("gpu-1", spec={"unschedulable": True})
    wait_for(lambda: kubernetes.look().nodes[0].closed_because)
    sandbox.change_node("gpu-2", metadata={"labels": {"rack": None}})
    wait_for(lambda: len(kubernetes.look().nodes) == 1)

    assert set(asked) == {"/readyz"}


def test_a_slow_pull_lists_events_once_and_is_awaited_while_they_cannot_be_read(
    kubernetes, sandbox, hooks, asked, monkeypatch
):
    def lose_events(request):
        if request.url.path.endswith("/events"):
            raise httpx2.ReadTimeout("Silence.")

    monkeypatch.setattr(pulls, "WORTH_ASKING_AFTER", timedelta(0))
    sandbox.kubelet.pulls_slowly.add("gpu-1")
    kubernetes.start("true")
    wait_for(lambda: "Pulling image" in kubernetes.report().error)
    assert "Pulling image" in kubernetes.report().error
    assert sum(path.endswith("/events") for path in asked) == 1

    hooks["request"].append(lose_events)
    mirrors._mirrors.clear()

    report = kubernetes.report()
    assert (report.is_progressing, "events cannot be read" in report.error) == (True, True)


def test_a_check_and_a_first_look_start_no_watch(kubernetes):
    before = watchers()

    kubernetes.backend.check(governed=True)
    kubernetes.backend.observe([])

    assert watchers() <= before


def test_a_mirror_that_nobody_reads_is_dropped(kubernetes, monkeypatch):
    kubernetes.look()
    assert watchers()

    monkeypatch.setattr(mirrors, "UNUSED_S", 0)

    wait_for(lambda: not watchers())
    assert mirrors._mirrors == {}


def test_a_changed_kubeconfig_is_not_answered_from_the_old_mirror(kubernetes, sandbox, tmp_path):
    kubeconfig = tmp_path / "kubeconfig"
    kubeconfig.write_text(Path(sandbox.plane.kubeconfig).read_text())
    kubernetes.reconfigure(kubeconfig=str(kubeconfig))
    kubernetes.look()
    token = sandbox.plane.kubectl("create", "token", "default").strip()

    kubeconfig.write_text(Path(sandbox.plane.write_kubeconfig("stranger", token)).read_text())

    with pytest.raises(BackendError, match="forbidden"):
        kubernetes.look()


@pytest.mark.parametrize("most_keys", [0, observing.MOST_KEYS])
def test_a_run_that_the_mirror_lacks_is_followed_to_its_end(kubernetes, hang, monkeypatch, most_keys):
    monkeypatch.setattr(observing, "MOST_KEYS", most_keys)
    hang()

    kubernetes.start("exit 3")

    assert kubernetes.report().state != RunState.LOST
    assert kubernetes.wait_for_end().exit_code == 3


def test_a_run_that_the_mirror_has_as_starting_is_seen_to_run(kubernetes, sandbox, hang):
    sandbox.kubelet.silent.add("gpu-1")
    kubernetes.start(STAY)
    hang()

    sandbox.kubelet.silent.clear()

    wait_for(lambda: kubernetes.report().state == RunState.RUNNING)


def test_a_run_is_not_lost_on_a_node_that_the_mirror_lacks(kubernetes, sandbox, hang):
    sandbox.call("DELETE", f"{NODES}/gpu-2")
    hang()
    sandbox.reset()

    start_running(kubernetes, ranks=[Rank("gpu-2", ["gpu-2/0"])])

    assert [node.name for node in kubernetes.look().nodes] == ["gpu-1"]


def test_a_run_is_not_lost_on_a_node_that_only_the_mirror_has_as_silent(kubernetes, sandbox, hang):
    def set_ready(status):
        sandbox.change_node("gpu-1", status={"conditions": [{"type": "Ready", "status": status}]})

    start_running(kubernetes)
    sandbox.kubelet.silent.add("gpu-1")
    set_ready("Unknown")
    sandbox.call("DELETE", f"{PODS}/gp-run-1-0", gracePeriodSeconds=1)
    hang()
    wait_for(lambda: kubernetes.report().state == RunState.LOST)

    set_ready("True")

    assert kubernetes.report().state == RunState.RUNNING


def test_a_run_that_ended_before_its_node_went_is_not_lost(kubernetes, sandbox, hang):
    start_running(kubernetes)
    sandbox.change_node("gpu-1", metadata={"labels": {"rack": None}})
    kubernetes.reconfigure(node_selector="rack")
    hang()
    kubernetes.stop()
    wait_for(lambda: sandbox.pods()[0]["status"]["phase"] == "Succeeded")

    sandbox.call("DELETE", f"{NODES}/gpu-1")

    assert kubernetes.report().state == RunState.EXITED


def test_a_run_that_another_dispatcher_ended_is_not_outside_work(kubernetes, sandbox, hang):
    start_running(kubernetes)
    hang()
    assert outside(kubernetes) == ["pod gp-run-1-0"]

    sandbox.remove_pod("gp-run-1-0")

    assert outside(kubernetes) == []


def test_a_hung_watch_is_trusted_only_for_a_while(kubernetes, sandbox, hang, monkeypatch):
    hang()
    sandbox.add_outside_pod("theirs", "gpu-1", gpus=1)
    assert outside(kubernetes) == []

    monkeypatch.setattr(mirrors, "TRUSTED_S", 0)

    assert outside(kubernetes) == ["pod theirs"]


def test_a_server_that_is_not_ready_is_listed(kubernetes, sandbox, hooks, hang):
    def fail_readiness(response):
        if response.request.url.path == "/readyz":
            response.status_code = 500

    hang()
    sandbox.add_outside_pod("theirs", "gpu-1", gpus=1)

    hooks["response"].append(fail_readiness)

    assert outside(kubernetes) == ["pod theirs"]


def cut():
    yield b'{"type": "ADDED", "obj'
    raise httpx2.ReadError("cut")


def expired():
    yield json.dumps({"type": "ERROR", "object": {"code": 410}}).encode() + b"\n"


@pytest.mark.parametrize("body", [cut, expired, list, lambda: [b"<html>\n"]])
def test_a_watch_that_breaks_is_followed_by_a_list(kubernetes, sandbox, hooks, body):
    def spoil(response):
        if is_watch(response.request):
            response.iter_bytes = body

    hooks["response"].append(spoil)
    kubernetes.look()
    wait_for(lambda: not mirrors._mirrors)

    sandbox.add_outside_pod("theirs", "gpu-1", gpus=1)

    assert outside(kubernetes) == ["pod theirs"]


def test_a_server_that_restarts_is_unknown_and_then_watched_again(kubernetes, sandbox, asked):
    start_running(kubernetes)

    sandbox.plane.kill("kube-apiserver")
    try:
        with pytest.raises(BackendError, match="cannot be reached"):
            kubernetes.report()
    finally:
        sandbox.plane.start_api_server()

    assert kubernetes.report().state == RunState.RUNNING
    # It has forgotten the changes from before its restart.
    with pytest.raises(Rejected, match="too old"):
        list(Api(kubernetes.backend).watch(ALL_PODS, "", "1", seconds=mirrors.WATCH_S))
    spec = {"nodeName": "gpu-2", "containers": [{"name": "main", "image": "theirs"}]}
    spec["containers"][0]["resources"] = {"limits": {"nvidia.com/gpu": 1}}
    sandbox.call("POST", OUTSIDE_PODS, {"metadata": {"name": "theirs"}, "spec": spec})
    wait_for(lambda: asked.clear() or (outside(kubernetes, "run-1") and asked == ["/readyz"]))


def test_an_account_that_may_only_list_works_and_is_told_what_it_lacks(kubernetes, sandbox):
    kubectl = sandbox.plane.kubectl
    kubectl("create", "serviceaccount", "lister")
    kubectl("create", "clusterrole", "lister", "--verb=list", "--resource=nodes,pods")
    kubectl(
        "create", "clusterrolebinding", "lister", "--clusterrole=lister", "--serviceaccount=default:lister"
    )
    token = kubectl("create", "token", "lister").strip()
    kubernetes.reconfigure(kubeconfig=sandbox.plane.write_kubeconfig("lister", token))

    findings = kubernetes.backend.check(governed=False)
    kubernetes.look()
    wait_for(lambda: not mirrors._mirrors)
    sandbox.add_outside_pod("theirs", "gpu-1", gpus=1)

    assert outside(kubernetes) == ["pod theirs"]
    assert [(it.severity, it.text.partition(" across")[0]) for it in findings[1:]] == [
        (Severity.WARNING, "The portal may not watch nodes"),
        (Severity.WARNING, "The portal may not watch pods"),
        (Severity.OK, "Found 8 × NVIDIA-H100 on 2 nodes."),
    ]
