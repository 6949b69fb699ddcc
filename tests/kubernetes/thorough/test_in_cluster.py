"""The backend under the chart's service account, and the whole portal as the chart runs it."""

import json
import secrets
import shlex
import subprocess
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import pytest

from scheduling.backends.kubernetes import service_account
from scheduling.backends.kubernetes.reading import mirrors
from scheduling.backends.protocol import LaunchRefused, Severity
from tests.backends.harness import STAY
from tests.faults.servers import PostgreSQL, Redis
from tests.install.test_installing import PASSWORD, post_form
from tests.kubernetes.control_plane import NAMESPACE, TOOLS
from tests.kubernetes.test_sessions import REACHED_THE_KUBELET
from tests.kubernetes.thorough.portal_pod import Ingress, PortalPod
from tests.kubernetes.thorough.release import Tokens, put
from tests.live_lab import SET_UP
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes

# Nothing looks this name up: see Ingress.
URL = "https://portal.test"
PATIENCE_S = 120
ACCOUNTS = [
    "--from-literal=passwd=root:x:0:0::/root:/bin/sh\nada:*:41001:41001:Ada:/home/ada:/bin/bash\n",
    "--from-literal=group=root:x:0:ada\nada:*:41001:\nchat:*:42000:ada\n",
]


@pytest.fixture
def rotate(release, kubernetes, tmp_path, monkeypatch):
    """Puts the backend in a Pod. The function gives that a new token, and ends the old one."""
    release.install()
    tokens, server = Tokens(release), urlsplit(release.plane.url)
    put(tmp_path / "ca.crt", release.plane.certificate.read_text())
    put(tmp_path / "namespace", release.namespace)
    put(tmp_path / "token", tokens.issue())
    monkeypatch.setattr(service_account, "FOLDER", tmp_path)
    monkeypatch.setenv("KUBERNETES_SERVICE_HOST", server.hostname)
    monkeypatch.setenv("KUBERNETES_SERVICE_PORT", str(server.port))
    kubernetes.reconfigure(kubeconfig="", in_cluster=True, public_server=release.plane.url)

    def rotate():
        put(tmp_path / "token", tokens.issue())
        tokens.expire_all_but_the_last()

    yield rotate
    service_account._connect.cache_clear()


def test_the_same_watches_go_on_through_a_rotation_and_nothing_is_refused(kubernetes, sandbox, rotate):
    statuses = []
    service_account.connection().event_hooks["response"].append(
        lambda each: statuses.append(each.status_code)
    )
    assert {finding.severity for finding in kubernetes.backend.check(governed=True)} == {Severity.OK}
    kubernetes.look()
    watching = list(mirrors._mirrors.values())

    rotate()
    # Until a watch has begun and ended since, it may be one that the old token opened.
    before = [mirror._complete_at for mirror in watching]
    for _ in range(2):
        wait_for(lambda: all(m._complete_at > at for m, at in zip(watching, before, strict=True)))
        before[:] = [mirror._complete_at for mirror in watching]
    sandbox.add_outside_pod("theirs", "gpu-1", gpus=1)

    assert wait_for(lambda: kubernetes.look().outside)[0].name == "pod theirs"
    assert list(mirrors._mirrors.values()) == watching
    assert 401 not in statuses


def test_a_token_that_is_refused_is_not_blamed_on_a_kubeconfig(kubernetes, rotate, tmp_path):
    put(tmp_path / "token", "expired")
    assert [finding.text for finding in kubernetes.backend.check(governed=True)] == [
        service_account.IF_REFUSED
    ]


def test_a_session_needs_an_address_for_researchers_and_then_lets_its_owner_in(
    kubernetes, release, rotate, tmp_path
):
    kubernetes.reconfigure(public_server="")
    with pytest.raises(LaunchRefused, match="API server for researchers"):
        kubernetes.start(STAY, "early", is_session=True)

    kubernetes.reconfigure(public_server=release.plane.url)
    kubernetes.start_until_ready(f"echo ready; {STAY}", "own", is_session=True)
    rotate()
    run = kubernetes.ref("own")
    (tmp_path / "kubeconfig").write_text(json.dumps(kubernetes.backend.issue_kubeconfig(run)))
    entrance = kubernetes.backend.entrance(run, node="", address="", port=29000, portal_host="")

    def said(*arguments):
        command = [TOOLS / "kubectl", f"--kubeconfig={tmp_path / 'kubeconfig'}", *arguments]
        return subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True).stderr

    for command in (entrance.shell_command, entrance.tunnel_command):
        assert REACHED_THE_KUBELET in said(*shlex.split(command)[1:])
    assert "Forbidden" in said("get", "secrets", f"--namespace={NAMESPACE}")


@pytest.fixture
def folder(release):
    """With the lab's own PostgreSQL and Redis, in the release's Secret."""
    with ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuportal-test-")))
        folder.chmod(0o755)
        database, broker = PostgreSQL(folder / "postgresql"), Redis(folder)
        for server in (database, broker):
            server.start()
            cleanup.callback(server.crash)
        key = secrets.token_hex(32)
        release.make_secret(DATABASE_URL=database.url, REDIS_URL=broker.url, GPUPORTAL_SECRET_KEY=key)
        yield folder


@contextmanager
def running_portal(release, folder, replica=0):
    found = release.scheduled_pod(replica)
    pod = PortalPod(release, found, folder / found["metadata"]["name"], data=folder / "claim")
    try:
        pod.start()
        with httpx2.Client(base_url=URL, transport=Ingress(pod.port), timeout=60, trust_env=False) as client:
            wait_for(lambda: client.get("/healthz").is_success, PATIENCE_S, every_s=0.5)
            assert (pod.probe("readinessProbe"), pod.probe("livenessProbe")) == (200, 200)
            yield pod, client
        assert set(pod.stop().values()) == {0}
    finally:
        pod.kill()


def call_api(client, token, method, path, body):
    headers = {"Authorization": f"Bearer {token}"}
    response = client.request(method, f"/api/v1/{path}", json=body or None, headers=headers)
    assert response.is_success, response.text
    return response.json()


def test_the_portal_runs_jobs_through_a_rotation_and_an_upgrade(release, sandbox, folder):
    def call(username, method, path, **body):
        return call_api(client, tokens[username], method, path, body)

    def submit(command, **more):
        usual = {"project": "language/chat", "pool": "h100", "gpus": 1, "image": "trainer:1"}
        return call("alice", "POST", "jobs/", command=command, **usual, **more)["id"]

    def log_at_the_end(job):
        def state():
            found = call("alice", "GET", f"jobs/{job}/")
            return found["state"] not in ("waiting", "running") and (found["state"], found["note"])

        assert wait_for(state, PATIENCE_S, every_s=0.5) == ("finished", "")
        return call("alice", "GET", f"jobs/{job}/log/")["text"]

    def check_that_the_worker_lists_pods(namespace):
        path = "clusters/h100/telemetry/"
        call("director", "PATCH", path, exporter_url=f"pods://{namespace}")
        told = wait_for(lambda: call("director", "GET", path)["error"], PATIENCE_S, every_s=1)
        assert f"{namespace} has no Pod with the label" in told

    release.install(url=URL, webWorkers=1)
    release.provide_volume(folder / "claim")
    with running_portal(release, folder) as (pod, client):
        link = pod.execute("manage", "welcome").split()[-1]
        assert post_form(client, link, {"username": "first", "password": PASSWORD}).status_code == 302
        by_service = {"Host": f"gpuportal.{release.namespace}.svc"}
        assert httpx2.get(
            f"http://127.0.0.1:{pod.port}/healthz", headers=by_service, trust_env=False
        ).is_success

        options = sandbox.options | {"kubeconfig": "", "in_cluster": True, "public_server": release.plane.url}
        set_up = SET_UP.format(backend="kubernetes", options=options, settings={})
        tokens = json.loads(pod.execute("manage", "shell", "--command", set_up).splitlines()[-1])
        call("director", "PATCH", f"people/{call('alice', 'GET', 'people/me/')['id']}/", unix_account="ada")
        call("alice", "POST", "secrets/", name="HF_TOKEN", value="twelve bytes")

        # People's accounts come later, and need no restart.
        release.kubectl("create", "configmap", "gpuportal-accounts", *ACCOUNTS)
        pod.refresh_volumes()
        pod.tokens.expire_all_but_the_last()

        checked = call(
            "director", "POST", "clusters/check-connection/", backend="kubernetes", options=options
        )
        assert {finding["severity"] for finding in checked} == {"ok"}
        first = submit("id -u; id -G")
        assert log_at_the_end(first) == "41001\n41001 42000\n"
        check_that_the_worker_lists_pods("default")
        assert "is not a setting" not in pod.execute("doctor")

        lasting = submit("until [ -e /shared/go ]; do sleep 0.2; done; echo on")
        wait_for(
            lambda: call("alice", "GET", f"jobs/{lasting}/")["state"] == "running", PATIENCE_S, every_s=0.5
        )
        release.install(url=URL, webWorkers=1, image="gpuportal:newer")
        wait_for(lambda: all("deletionTimestamp" in each["metadata"] for each in release.pods()))

    # Nothing migrates while the old release may still run.
    (old,) = release.pods()
    sandbox.remove_pod(old["metadata"]["name"], release.namespace)
    with running_portal(release, folder) as (pod, client):
        assert pod.containers["web"]["image"] == "gpuportal:newer"
        (sandbox.volume / "go").touch()
        assert log_at_the_end(lasting) == "on\n"
        assert len(call("alice", "GET", f"jobs/{lasting}/runs/")["results"]) == 1
        assert log_at_the_end(first) == "41001\n41001 42000\n"
        assert log_at_the_end(submit("echo ${#HF_TOKEN}", secrets=["HF_TOKEN"])) == "12\n"
        check_that_the_worker_lists_pods(release.namespace)
    assert (folder / "claim" / "data").stat().st_mode & 0o777 == 0o700


def test_a_second_replica_carries_on_when_the_first_has_gone(release, sandbox, folder):
    def call(client, method, path, by="alice", **body):
        return call_api(client, tokens[by], method, path, body)

    def run_until(client, state, job):
        wait_for(lambda: call(client, "GET", f"jobs/{job}/")["state"] == state, PATIENCE_S, every_s=0.5)

    def submit(client, command):
        terms = {"project": "language/chat", "pool": "h100", "gpus": 1, "image": "trainer:1"}
        return call(client, "POST", "jobs/", command=command, **terms)["id"]

    release.install(url=URL, webWorkers=1, replicas=2, persistence={"accessMode": "ReadWriteMany"})
    release.provide_volume(folder / "claim")
    release.kubectl("create", "configmap", "gpuportal-accounts", *ACCOUNTS)
    release.scheduled_pod(1)
    with ExitStack() as first_replica:
        pod, first = first_replica.enter_context(running_portal(release, folder))
        options = sandbox.options | {"kubeconfig": "", "in_cluster": True}
        set_up = SET_UP.format(backend="kubernetes", options=options, settings={})
        tokens = json.loads(pod.execute("manage", "shell", "--command", set_up).splitlines()[-1])
        alice = call(first, "GET", "people/me/")["id"]
        call(first, "PATCH", f"people/{alice}/", by="director", unix_account="ada")

        with running_portal(release, folder, replica=1) as (_, second):
            lasting = submit(first, "until [ -e /shared/both ]; do sleep 0.2; done; echo on")
            run_until(second, "running", lasting)
            first_replica.close()

            (sandbox.volume / "both").touch()
            run_until(second, "finished", lasting)
            run_until(second, "finished", submit(second, "true"))
            assert call(second, "GET", f"jobs/{lasting}/log/")["text"] == "on\n"
            assert len(call(second, "GET", f"jobs/{lasting}/runs/")["results"]) == 1
