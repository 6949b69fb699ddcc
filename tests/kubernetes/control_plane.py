"""A real etcd, API server, scheduler and controller manager on loopback, with the shipped roles."""

import base64
import json
import os
import secrets
import socket
import ssl
import subprocess
from contextlib import ExitStack, suppress
from pathlib import Path

import httpx2
import pytest

from tests.waiting import wait_for

ROOT = Path(__file__).resolve().parents[2]
DEPLOY = ROOT / "deploy" / "kubernetes"
TOOLS = Path(os.environ.get("GPUPORTAL_KUBERNETES_TOOLS") or ROOT / ".venv" / "kubernetes").resolve() / "bin"
PROGRAMS = ("etcd", "kube-apiserver", "kube-scheduler", "kube-controller-manager", "kubectl")
NAMESPACE = "gpuportal-jobs"
START_TIMEOUT_S = 120


class ControlPlane:
    def __init__(self, folder, *, real_nodes_see_it_at=""):
        if missing := [name for name in PROGRAMS if not (TOOLS / name).exists()]:
            pytest.fail(f"{TOOLS} has no {missing[0]}. Run tests/kubernetes/install-tools.", pytrace=False)
        self.folder = folder
        self.certificate, self.key = folder / "tls.crt", folder / "tls.key"
        port, etcd_port, peer_port, self.pod_network_port = free_ports(4)
        self.url = f"https://127.0.0.1:{port}"
        self._port = port
        self.etcd, self._peer = f"http://127.0.0.1:{etcd_port}", f"http://127.0.0.1:{peer_port}"
        self.processes = {}
        self._other_address = real_nodes_see_it_at

    def start(self):
        self._make_credentials()
        self._spawn(
            "etcd",
            f"--data-dir={self.folder}/etcd",
            f"--listen-client-urls={self.etcd}",
            f"--advertise-client-urls={self.etcd}",
            f"--listen-peer-urls={self._peer}",
            f"--initial-advertise-peer-urls={self._peer}",
            f"--initial-cluster=default={self._peer}",
        )
        self.start_api_server()
        common = [f"--kubeconfig={self.admin_kubeconfig}", "--secure-port=0", "--leader-elect=false"]
        self._spawn("kube-scheduler", *common)
        self._spawn(
            "kube-controller-manager",
            *common,
            # The stand-in's nodes send no heartbeats, so the controller that would taint them for it is off.
            "--controllers=*" if self._other_address else "--controllers=*,-node-lifecycle-controller",
            f"--service-account-private-key-file={self.key}",
            f"--root-ca-file={self.certificate}",
            f"--flex-volume-plugin-dir={self.folder}/volume-plugins",
        )
        self.kubectl("apply", "-f", DEPLOY / "watch.yaml", "-f", DEPLOY / "govern.yaml")
        self.wait_for_namespace(NAMESPACE)
        secret = "/api/v1/namespaces/gpuportal/secrets/gpuportal-token"
        token = wait_for(lambda: self.call("GET", secret).get("data", {}).get("token"), START_TIMEOUT_S)
        self.kubeconfig = self.write_kubeconfig("portal", base64.b64decode(token).decode())

    def stop(self):
        for name in reversed(list(self.processes)):
            self.kill(name)

    def kill(self, name):
        process = self.processes.pop(name)
        process.kill()
        process.wait()

    def start_api_server(self):
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers={self.etcd}",
            "--bind-address=127.0.0.1",
            f"--secure-port={self._port}",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--tls-cert-file={self.certificate}",
            f"--tls-private-key-file={self.key}",
            "--authorization-mode=RBAC",
            f"--token-auth-file={self.folder}/tokens.csv",
            f"--service-account-issuer={self.url}",
            f"--service-account-key-file={self.key}",
            f"--service-account-signing-key-file={self.key}",
            "--disable-admission-plugins=TaintNodesByCondition",
            f"--kubelet-client-certificate={self.certificate}",
            f"--kubelet-client-key={self.key}",
            "--kubelet-preferred-address-types=InternalIP",
            # It refuses to reach a Pod on loopback. What it asks of any other address goes to this port.
            HTTP_PROXY=f"http://127.0.0.1:{self.pod_network_port}",
        )
        wait_for(self._is_ready, START_TIMEOUT_S)

    def call(self, method, path, body=None, **params):
        """As the cluster's administrator."""
        kind = "application/merge-patch+json" if method == "PATCH" else "application/json"
        response = self.admin.request(method, path, json=body, params=params, headers={"Content-Type": kind})
        if not response.is_success:
            raise httpx2.HTTPStatusError(response.text, request=response.request, response=response)
        return response.json()

    def kubectl(self, *arguments):
        command = [TOOLS / "kubectl", f"--kubeconfig={self.admin_kubeconfig}", *arguments]
        result = subprocess.run(command, env={"HOME": str(self.folder)}, capture_output=True, text=True)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def wait_for_namespace(self, name):
        """Pods are refused until it has its default account."""
        wait_for(
            lambda: self.call("GET", f"/api/v1/namespaces/{name}/serviceaccounts")["items"], START_TIMEOUT_S
        )

    def write_kubeconfig(self, name, token, *, url=None):
        cluster = {"server": url or self.url, "certificate-authority": str(self.certificate)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "test",
            "contexts": [{"name": "test", "context": {"cluster": "test", "user": name}}],
            "clusters": [{"name": "test", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        return str(path)

    def _make_credentials(self):
        token = secrets.token_hex(24)
        (self.folder / "tokens.csv").write_text(f"{token},admin,admin,system:masters\n")
        names = ",".join(f"IP:{address}" for address in ("127.0.0.1", self._other_address) if address)
        # A kubelet lets that group read logs.
        request = "openssl req -x509 -newkey rsa:2048 -nodes -subj /O=system:masters/CN=test"
        request += f" -addext subjectAltName={names}"
        subprocess.run(
            [*request.split(), "-keyout", self.key, "-out", self.certificate], check=True, capture_output=True
        )
        self.admin_kubeconfig = self.write_kubeconfig("admin", token)
        self.admin = httpx2.Client(
            base_url=self.url,
            verify=ssl.create_default_context(cafile=self.certificate),
            headers={"Authorization": f"Bearer {token}"},
            timeout=30,
            trust_env=False,
        )

    def _spawn(self, name, *arguments, **variables):
        # Without our variables, which could point it at another cluster, and never outliving the tests.
        command = ["setpriv", "--pdeathsig=KILL", TOOLS / name, *arguments]
        with (self.folder / f"{name}.log").open("a") as log:
            self.processes[name] = subprocess.Popen(
                command, env=variables, stdin=subprocess.DEVNULL, stdout=log, stderr=log
            )

    def _is_ready(self):
        for name, process in self.processes.items():
            assert process.poll() is None, (self.folder / f"{name}.log").read_text()[-3000:]
        with suppress(httpx2.TransportError):
            return self.admin.get("/readyz").is_success
        return False


def free_ports(count):
    with ExitStack() as stack:
        servers = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [server.getsockname()[1] for server in servers]
