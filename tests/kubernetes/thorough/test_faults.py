"""An API server that is down, frozen or wrong, and answers that never arrive."""

import base64
import itertools
import json
import signal
import subprocess

import httpx2
import pytest

from scheduling.backends.protocol import BackendError, RunState
from tests.backends.test_contract import COUNT_START
from tests.kubernetes.control_plane import TOOLS

pytestmark = pytest.mark.kubernetes

# Of a start on two nodes, with variables: the Service, the Secret, two Pods, the seal and two gates.
WRITES = 7


def lose_answer(hooks, *, to_write):
    writes = itertools.count(1)

    def lose(response):
        if response.request.method != "GET" and next(writes) == to_write:
            raise httpx2.ReadTimeout("lost")

    hooks["response"].append(lose)


def starts(sandbox):
    counted = sandbox.volume / "jobs" / "job-1" / "checkpoints" / "starts"
    return counted.read_text().count("started") if counted.exists() else 0


@pytest.fixture
def launch(kubernetes):
    return kubernetes.launch(COUNT_START, ranks=kubernetes.ranks(nodes=2), environment={"A": "b"})


@pytest.mark.parametrize("write", range(1, WRITES + 1))
def test_a_start_that_timed_out_but_took_effect_is_completed_once(kubernetes, sandbox, hooks, launch, write):
    lose_answer(hooks, to_write=write)
    with pytest.raises(BackendError, match="did not answer in time"):
        kubernetes.backend.start(launch)
    assert (kubernetes.report() is None) == (write < WRITES)

    kubernetes.backend.start(launch)

    assert (kubernetes.wait_for_end().exit_code, starts(sandbox)) == (0, 2)


@pytest.mark.parametrize("write", [1, 3, 5])
def test_a_start_that_was_broken_off_can_be_stopped(kubernetes, sandbox, hooks, launch, write):
    lose_answer(hooks, to_write=write)
    with pytest.raises(BackendError):
        kubernetes.backend.start(launch)

    kubernetes.stop()

    assert kubernetes.wait_for_end().state == RunState.FAILED_TO_START
    kubernetes.backend.clean_up(launch.run)
    assert (sandbox.pods(), starts(sandbox)) == ([], 0)


@pytest.mark.parametrize("is_cleaned_up", [False, True])
def test_a_start_that_is_overtaken_by_a_stop_runs_nothing(kubernetes, sandbox, hooks, launch, is_cleaned_up):
    def overtake(request):
        if request.method == "POST" and request.url.path.endswith("/pods"):
            hooks["request"].clear()
            kubernetes.stop()
            if is_cleaned_up:
                kubernetes.backend.clean_up(launch.run)

    hooks["request"].append(overtake)

    kubernetes.backend.start(launch)

    assert (sandbox.pods(), sandbox.kubelet.containers) == ([], {})


def test_a_frozen_server_is_unknown_and_the_run_is_found_again(kubernetes, sandbox, launch, monkeypatch):
    kubernetes.backend.start(launch)
    server = sandbox.plane.processes["kube-apiserver"]

    with monkeypatch.context() as patch:
        patch.setattr("scheduling.backends.kubernetes.api.SILENCE_S", 0.3)
        server.send_signal(signal.SIGSTOP)
        try:
            for call in (kubernetes.report, kubernetes.log, lambda: kubernetes.backend.start(launch)):
                with pytest.raises(BackendError, match="did not answer in time"):
                    call()
        finally:
            server.send_signal(signal.SIGCONT)

    assert (kubernetes.wait_for_end().exit_code, starts(sandbox)) == (0, 2)


def test_a_server_that_is_down_is_unknown_but_saved_logs_stay(kubernetes, server_down):
    kubernetes.run("echo saved")
    kubernetes.backend.clean_up(kubernetes.ref())
    launch = kubernetes.launch("true", "run-2")

    kubernetes.reconfigure(kubeconfig=server_down)

    calls = (kubernetes.report, kubernetes.stop, lambda: kubernetes.backend.start(launch))
    for call in (*calls, lambda: kubernetes.backend.clean_up(launch.run)):
        with pytest.raises(BackendError, match="cannot be reached"):
            call()
    assert kubernetes.log() == "saved\n"


@pytest.mark.parametrize(
    ("status", "body"), [(500, b'{"items": []}'), (200, b"{}"), (200, b"<html>Sign in</html>"), (404, b"")]
)
def test_an_answer_that_is_no_list_of_pods_is_unknown_not_empty(kubernetes, hooks, status, body):
    def garble(response):
        if response.request.url.path == "/api/v1/pods":
            response.read()
            response.status_code, response._content = status, body

    hooks["response"].append(garble)

    with pytest.raises(BackendError):
        kubernetes.report()


def test_a_list_that_expires_half_way_is_begun_again(kubernetes, sandbox, hooks, monkeypatch):
    def age_the_token(request):
        if token := request.url.params.get("continue"):
            hooks["request"].clear()
            aged = json.dumps(json.loads(base64.urlsafe_b64decode(token + "==")) | {"rv": 1}).encode()
            request.url = request.url.copy_set_param(
                "continue", base64.urlsafe_b64encode(aged).decode().rstrip("=")
            )

    for name in ("one", "two", "three"):
        sandbox.add_outside_pod(name, "gpu-1", gpus=1)
    subprocess.run(
        [TOOLS / "etcdctl", f"--endpoints={sandbox.plane.etcd}", "compact", "2"], check=True, env={}
    )
    monkeypatch.setattr("scheduling.backends.kubernetes.api.PAGE_SIZE", 2)
    statuses = []
    hooks["request"].append(age_the_token)
    hooks["response"].append(lambda response: statuses.append(response.status_code))

    outside = kubernetes.backend.observe([]).outside

    assert statuses[:2] == [200, 410]
    assert sorted(work.name for work in outside) == ["pod one", "pod three", "pod two"]
