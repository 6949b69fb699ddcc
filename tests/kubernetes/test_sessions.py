"""Who gets into a session's Pod, by the real API server's word. tests/vm has what happens inside."""

import json
import shlex
import subprocess

import pytest

from scheduling.backends.protocol import LaunchRefused, Severity
from tests.backends.harness import STAY
from tests.kubernetes.control_plane import DEPLOY, NAMESPACE, TOOLS
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes

# The stand-in kubelet's answer, so the API server has let the request through.
REACHED_THE_KUBELET = "Unsupported method"


def test_a_sessions_credentials_open_its_own_pod_alone_and_end_with_it(kubernetes, sandbox, tmp_path):
    def said(holder, *arguments):
        command = [TOOLS / "kubectl", f"--kubeconfig={tmp_path / holder}", *arguments]
        return subprocess.run(command, env={"HOME": str(tmp_path)}, capture_output=True, text=True).stderr

    for key, account in (("alice", "daemon"), ("bob", "games")):
        kubernetes.start_until_ready(
            f"echo ready; {STAY}", key, job_key=key, unix_account=account, is_session=True
        )
        (tmp_path / key).write_text(json.dumps(kubernetes.backend.issue_kubeconfig(kubernetes.ref(key))))
    run = kubernetes.ref("alice")
    entrance = kubernetes.backend.entrance(run, node="", address="", port=29000, portal_host="")
    shell, tunnel = (shlex.split(each)[1:] for each in (entrance.shell_command, entrance.tunnel_command))

    for command in (shell, tunnel):
        assert REACHED_THE_KUBELET in said("alice", *command)
        assert "Forbidden" in said("bob", *command)
    bobs = {
        "Authorization": "Bearer " + json.loads((tmp_path / "bob").read_text())["users"][0]["user"]["token"]
    }
    for method in ("GET", "POST"):
        for path in ("pods/gp-alice-0/exec", "pods/gp-alice-0/portforward", "pods", "secrets"):
            address = f"/api/v1/namespaces/{NAMESPACE}/{path}"
            assert sandbox.plane.admin.request(method, address, headers=bobs).status_code == 403

    kubernetes.stop("alice", grace_s=0)
    kubernetes.wait_for_end("alice")
    kubernetes.backend.clean_up(run)
    kinds = "serviceaccounts,roles,rolebindings"
    wait_for(lambda: "gp-alice" not in sandbox.plane.kubectl("get", kinds, f"--namespace={NAMESPACE}"))


def test_the_roles_of_the_last_release_are_named_as_lacking_and_still_run_jobs(kubernetes, sandbox):
    def warnings():
        return [each.text for each in kubernetes.backend.check(governed=True) if each.severity != Severity.OK]

    path = f"/apis/rbac.authorization.k8s.io/v1/namespaces/{NAMESPACE}/roles/gpuportal-govern"
    sandbox.call("PATCH", path, {"rules": sandbox.call("GET", path)["rules"][:-3]})
    try:
        assert "so no session can start. Apply deploy/kubernetes/govern.yaml" in wait_for(warnings)[0]
        with pytest.raises(LaunchRefused, match=r"may not let you into .* Apply deploy/kubernetes/govern"):
            kubernetes.start(STAY, "session", is_session=True)
        assert not sandbox.pods()
        assert kubernetes.output_of("echo ran") == "ran\n"
    finally:
        sandbox.plane.kubectl("apply", "-f", DEPLOY / "govern.yaml")
    wait_for(lambda: not warnings())
