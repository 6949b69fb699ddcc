"""Two emulated machines as the nodes of the tests' control plane, with a real kubelet, containerd and DNS.

gpu-1 has containerd 1.6, and gpu-2 the newest.
"""

import json
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import yaml

from tests.kubernetes.sandbox import GPU, NODES
from tests.vm.machine import BOOT_TIMEOUT_S, HOST, Machine
from tests.waiting import free_port, wait_for

IMAGE = "localhost/busybox:1"
# The kubelet's least limit on a log is fine, but its usual 10 MiB would take minutes to fill.
LOG_BYTES = 256 * 1024
API_PORT = 6443
KUBELET = """
[Unit]
After=containerd.service shared.mount
Wants=containerd.service
[Service]
# With an external cloud provider, it leaves the node's address alone.
ExecStart=/usr/local/bin/kubelet --config=/etc/kubernetes/kubelet.yaml \
    --kubeconfig=/etc/kubernetes/kubeconfig --cloud-provider=external --housekeeping-interval=1m
Restart=always
[Install]
WantedBy=multi-user.target
"""
NEWEST_CONTAINERD = """
[Service]
Environment=PATH=/opt/newest-containerd:/usr/sbin:/usr/bin
ExecStart=
ExecStart=/opt/newest-containerd/containerd
"""
COREDNS = """
[Service]
ExecStart=/usr/local/bin/coredns -conf /etc/kubernetes/Corefile
Restart=always
[Install]
WantedBy=multi-user.target
"""
COREFILE = """
cluster.local {
    kubernetes {
        kubeconfig /etc/kubernetes/kubeconfig test
    }
}
"""
CABLE = """
[Match]
Name=eth1
[Network]
Address=10.0.3.{own}/24
IPForward=yes
[Route]
Destination=10.244.{other}.0/24
Gateway=10.0.3.{other}
"""


class Node(Machine):
    def __init__(self, plane, name, *, shared, cable):
        self._plane, self._number, self._port = plane, NODES.index(name) + 1, free_port()
        super().__init__(
            plane.folder / name,
            shared=shared,
            name=name,
            from_host={self._port: self._port},
            to_host={API_PORT: urlsplit(plane.url).port},
            cable=cable,
        )

    def join(self):
        """Its GPUs are only a number."""
        status = {"addresses": [{"type": "InternalIP", "address": "127.0.0.1"}], "capacity": {GPU: "4"}}
        metadata = {"name": self.name, "labels": {"kubernetes.io/hostname": self.name}}
        self._plane.call("POST", "/api/v1/nodes", {"metadata": metadata, "status": status})
        self.wait_until_up()
        for path, text in self._files().items():
            self.put(path, text)
        if self._number == 2:
            self.put("/etc/systemd/system/containerd.service.d/newest.conf", NEWEST_CONTAINERD)
        units = "kubelet coredns" if self._number == 1 else "kubelet"
        self.run(
            "networkctl reload && systemctl daemon-reload && systemctl start containerd && "
            "ctr -n k8s.io images import image.tar && "
            f"systemctl enable --now {units} && sync"
        )
        self.wait_until_ready()

    def readiness(self):
        conditions = self._plane.call("GET", f"/api/v1/nodes/{self.name}")["status"].get("conditions", [])
        return next((each["status"] for each in conditions if each["type"] == "Ready"), "")

    def wait_until_ready(self):
        def takes_pods():
            node = self._plane.call("GET", f"/api/v1/nodes/{self.name}")
            is_this_boot = node["status"]["nodeInfo"]["bootID"] == boot_id
            return is_this_boot and self.readiness() == "True" and not node["spec"].get("taints")

        boot_id = self.boot_id()
        wait_for(takes_pods, BOOT_TIMEOUT_S, every_s=1)

    def _files(self):
        kubeconfig = json.loads(Path(self._plane.admin_kubeconfig).read_text())
        kubeconfig["clusters"][0]["cluster"] = {
            "server": f"https://{HOST}:{API_PORT}",
            "certificate-authority": "/etc/kubernetes/ca.crt",
        }
        kubelet = {
            "apiVersion": "kubelet.config.k8s.io/v1beta1",
            "kind": "KubeletConfiguration",
            "registerNode": False,  # which would set GPUs that have no device plugin to 0
            "port": self._port,
            "cgroupDriver": "systemd",
            "authentication": {"x509": {"clientCAFile": "/etc/kubernetes/ca.crt"}},
            "clusterDNS": ["10.0.3.1"],
            "clusterDomain": "cluster.local",
            "containerLogMaxSize": str(LOG_BYTES),
        }
        addresses = {"type": "host-local", "subnet": f"10.244.{self._number}.0/24"}
        bridge = {"type": "bridge", "isDefaultGateway": True, "ipam": addresses}
        return {
            "/etc/kubernetes/ca.crt": self._plane.certificate.read_text(),
            "/etc/kubernetes/kubeconfig": json.dumps(kubeconfig),
            "/etc/kubernetes/kubelet.yaml": yaml.dump(kubelet),
            "/etc/kubernetes/Corefile": COREFILE,
            "/etc/cni/net.d/pods.conflist": json.dumps(
                {"cniVersion": "1.0.0", "name": "pods", "plugins": [bridge]}
            ),
            "/etc/systemd/network/cable.network": CABLE.format(own=self._number, other=3 - self._number),
            "/etc/systemd/system/kubelet.service": KUBELET,
            "/etc/systemd/system/coredns.service": COREDNS,
        }


def start_nodes(stack, plane, shared):
    ports = free_port(), free_port()
    nodes = [
        stack.enter_context(Node(plane, name, shared=shared, cable=cable))
        for name, cable in zip(NODES, (ports, ports[::-1]), strict=True)
    ]
    with ThreadPoolExecutor() as threads:
        list(threads.map(Node.join, nodes))
    return {node.name: node for node in nodes}
