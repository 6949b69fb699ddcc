"""The chart, installed by Helm in a namespace of its own that enforces the restricted policy."""

import json
import secrets
import subprocess

import pytest

from tests.kubernetes.control_plane import ROOT, TOOLS
from tests.waiting import wait_for

CHART = ROOT / "deploy" / "helm" / "gpuportal"
IMAGE = "gpuportal:test"


def helm(folder, *arguments, values, kubeconfig="/dev/null"):
    """With no variables, so that none can point it at another cluster."""
    if not (TOOLS / "helm").exists():
        pytest.fail(f"{TOOLS} has no helm. Run tests/kubernetes/install-tools.", pytrace=False)
    return subprocess.run(
        [TOOLS / "helm", f"--kubeconfig={kubeconfig}", *arguments, *(["--values=-"] if values else [])],
        input=json.dumps(values),
        env={"HOME": str(folder)},
        capture_output=True,
        text=True,
    )


class Release:
    def __init__(self, plane):
        self.plane, self.namespace = plane, f"portal-{secrets.token_hex(3)}"
        self.path = f"/api/v1/namespaces/{self.namespace}"
        self.account = f"system:serviceaccount:{self.namespace}:gpuportal"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        plane.call("POST", "/api/v1/namespaces", {"metadata": {"name": self.namespace, "labels": labels}})
        plane.wait_for_namespace(self.namespace)

    def try_to_install(self, **values):
        """Or to upgrade. The sandbox has the usual namespace for jobs already."""
        usual = {"image": IMAGE, "jobs": {"createNamespace": False}}
        return self._helm("upgrade", "--install", "gpuportal", CHART, values=usual | values)

    def install(self, **values):
        """Return the notes."""
        result = self.try_to_install(**values)
        assert (result.returncode, result.stderr) == (0, "")
        return result.stdout

    def uninstall(self):
        result = self._helm("uninstall", "gpuportal", "--ignore-not-found", values=None)
        assert result.returncode == 0, result.stderr

    def kubectl(self, *arguments):
        return self.plane.kubectl(f"--namespace={self.namespace}", *arguments)

    def get(self, kind, name="gpuportal"):
        return json.loads(self.kubectl("get", kind, name, "--ignore-not-found", "--output=json") or "null")

    def make_secret(self, **keys):
        self.plane.call(
            "POST", f"{self.path}/secrets", {"metadata": {"name": "gpuportal"}, "stringData": keys}
        )

    def pods(self):
        return self.plane.call("GET", f"{self.path}/pods")["items"]

    def provide_volume(self, folder):
        """As the cluster's storage would, for the chart's claim."""
        claim = self.get("persistentvolumeclaim")["spec"]
        spec = {
            "accessModes": claim["accessModes"],
            "capacity": claim["resources"]["requests"],
            "hostPath": {"path": str(folder)},
            "claimRef": {"namespace": self.namespace, "name": "gpuportal"},
        }
        volume = {"metadata": {"name": self.namespace}, "spec": spec}
        self.plane.call("POST", "/api/v1/persistentvolumes", volume)

    def scheduled_pod(self, replica=0):
        def found():
            pods = [pod for pod in self.pods() if "deletionTimestamp" not in pod["metadata"]]
            return next(iter([pod for pod in pods if pod["spec"].get("nodeName")][replica:]), None)

        return wait_for(found, 120)

    def _helm(self, *arguments, values):
        arguments = (*arguments, f"--namespace={self.namespace}")
        return helm(self.plane.folder, *arguments, values=values, kubeconfig=self.plane.admin_kubeconfig)


class Tokens:
    """Short-lived tokens of a release's account. Each is tied to a Secret, so that it can be ended early."""

    def __init__(self, release):
        self._release, self._issued = release, []

    def issue(self):
        name, release = f"token-{secrets.token_hex(3)}", self._release
        release.plane.call("POST", f"{release.path}/secrets", {"metadata": {"name": name}})
        request = {"spec": {"boundObjectRef": {"apiVersion": "v1", "kind": "Secret", "name": name}}}
        answer = release.plane.call("POST", f"{release.path}/serviceaccounts/gpuportal/token", request)
        self._issued.append((name, answer["status"]["token"]))
        return answer["status"]["token"]

    def expire_all_but_the_last(self):
        """Returns once the API server, which remembers a token for a while, refuses them."""
        plane, old = self._release.plane, self._issued[:-1]
        del self._issued[:-1]

        def is_refused(token):
            return plane.admin.get("/api", headers={"Authorization": f"Bearer {token}"}).status_code == 401

        assert old
        for name, _ in old:
            plane.call("DELETE", f"{self._release.path}/secrets/{name}")
        wait_for(lambda: all(is_refused(token) for _, token in old), 60)


def put(path, text):
    """At once, as a kubelet replaces a file of a volume."""
    draft = path.with_name(f".{path.name}")
    draft.write_text(text)
    draft.chmod(0o644)
    draft.replace(path)
