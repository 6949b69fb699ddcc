"""A cluster for tests: the control plane, the stand-in kubelet, and two nodes of four GPUs."""

import shutil
from contextlib import suppress

import httpx2

from tests.kubernetes.control_plane import DEPLOY, NAMESPACE
from tests.kubernetes.kubelet import PODS
from tests.waiting import wait_for

GPU = "nvidia.com/gpu"
NODES = ("gpu-1", "gpu-2")
CAPACITY = {"cpu": "32", "memory": "256Gi", "pods": "110", GPU: "4"}
IN_NAMESPACE = f"/api/v1/namespaces/{NAMESPACE}"
OUTSIDE_PODS = "/api/v1/namespaces/default/pods"
TEMPLATE = (DEPLOY / "pod-template.yaml").read_text()


class Cluster:
    """Whatever its nodes are. They have the host's folder `volume` at `volume_on_nodes`."""

    def __init__(self, plane, volume, volume_on_nodes):
        self.plane, self.volume = plane, volume
        self.call = plane.call
        self.options = {
            "kubeconfig": plane.kubeconfig,
            "namespace": NAMESPACE,
            "pod_template": TEMPLATE,
            "jobs_dir": "/shared/jobs",
        }
        self._add_volume(volume_on_nodes)
        plane.wait_for_namespace("default")

    def clear_what_runs_left(self):
        for kind in ("services", "secrets", "resourcequotas", "events"):
            self.call("DELETE", f"{IN_NAMESPACE}/{kind}")
        shutil.rmtree(self.volume / "jobs", ignore_errors=True)
        (self.volume / "jobs").mkdir()
        (self.volume / "jobs").chmod(0o1777)

    def pods(self):
        return self.call("GET", PODS)["items"]

    def names_of(self, kind):
        return [each["metadata"]["name"] for each in self.call("GET", f"{IN_NAMESPACE}/{kind}")["items"]]

    def remove_pod(self, name, namespace=NAMESPACE, *, grace_s=0):
        path = f"/api/v1/namespaces/{namespace}/pods/{name}"
        with suppress(httpx2.HTTPStatusError):  # it may go by itself at any step
            self.call("PATCH", path, {"metadata": {"finalizers": None}})
            self.call("DELETE", path, gracePeriodSeconds=grace_s)

    def change_node(self, name, *, status=None, **parts):
        if parts:
            self.call("PATCH", f"/api/v1/nodes/{name}", parts)
        if status:
            self.call("PATCH", f"/api/v1/nodes/{name}/status", {"status": status})

    def add_outside_pod(self, name, node, *, gpus, **requests):
        """Returns once the scheduler has bound it, and so counts it."""
        resources = {"limits": {GPU: gpus}, "requests": requests}
        spec = {
            "nodeSelector": {"kubernetes.io/hostname": node},
            "containers": [{"name": "main", "image": "theirs", "resources": resources}],
        }
        self.call("POST", OUTSIDE_PODS, {"metadata": {"name": name}, "spec": spec})
        wait_for(lambda: self.call("GET", f"{OUTSIDE_PODS}/{name}")["spec"].get("nodeName"))

    def set_quota(self, hard):
        self.call(
            "POST", f"{IN_NAMESPACE}/resourcequotas", {"metadata": {"name": "quota"}, "spec": {"hard": hard}}
        )
        wait_for(lambda: self.call("GET", f"{IN_NAMESPACE}/resourcequotas/quota")["status"].get("used"))

    def _add_volume(self, path):
        """The claim that the example template mounts."""
        size, shared = {"storage": "1Gi"}, {"accessModes": ["ReadWriteMany"]}
        volume = shared | {"capacity": size, "hostPath": {"path": str(path)}}
        self.call("POST", "/api/v1/persistentvolumes", {"metadata": {"name": "shared"}, "spec": volume})
        claims = f"{IN_NAMESPACE}/persistentvolumeclaims"
        claim = shared | {"resources": {"requests": size}, "volumeName": "shared"}
        self.call("POST", claims, {"metadata": {"name": "shared"}, "spec": claim})
        wait_for(lambda: self.call("GET", f"{claims}/shared")["status"]["phase"] == "Bound", 60)


class Sandbox(Cluster):
    def __init__(self, plane, kubelet, volume):
        volume.mkdir(0o755)
        super().__init__(plane, volume, volume)
        self.kubelet = kubelet
        kubelet.claims["shared"] = volume

    def reset(self):
        """Back to two empty, healthy nodes."""
        with self.kubelet.lock:
            self.kubelet.reset()
            for pod in self.call("GET", "/api/v1/pods")["items"]:
                self.remove_pod(pod["metadata"]["name"], pod["metadata"]["namespace"])
        self.clear_what_runs_left()
        present = {node["metadata"]["name"] for node in self.call("GET", "/api/v1/nodes")["items"]}
        for name in present - set(NODES):
            self.call("DELETE", f"/api/v1/nodes/{name}")
        for name in NODES:
            node = self._node(name)
            if name in present:
                self.call("PUT", f"/api/v1/nodes/{name}", node)
                self.call("PUT", f"/api/v1/nodes/{name}/status", node)
            else:
                self.call("POST", "/api/v1/nodes", node)

    def _node(self, name):
        labels = {"kubernetes.io/hostname": name, f"{GPU}.product": "NVIDIA-H100", "rack": f"rack-of-{name}"}
        return {
            "metadata": {"name": name, "labels": labels},
            "status": {
                "capacity": CAPACITY,
                "allocatable": CAPACITY,
                "conditions": [{"type": "Ready", "status": "True"}],
                "addresses": [{"type": "InternalIP", "address": "127.0.0.1"}],
                "daemonEndpoints": {"kubeletEndpoint": {"Port": self.kubelet.port}},
                "nodeInfo": {"kubeletVersion": "v1.34.3"},
                "features": {"supplementalGroupsPolicy": True},
            },
        }
