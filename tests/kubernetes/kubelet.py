"""Stands in for every node's kubelet: runs the Pods that the scheduler binds, and serves their logs."""

import itertools
import signal
import ssl
import threading
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx2

from tests.kubernetes.container import Container
from tests.kubernetes.control_plane import NAMESPACE

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"
PULL_FAILURE = {"waiting": {"reason": "ImagePullBackOff", "message": "Back-off pulling image"}}


class Kubelet:
    """Pods of other namespaces are left alone. Bound, they hold their GPUs all the same."""

    def __init__(self, plane, folder):
        self._plane, self._folder = plane, folder
        # Folders, by the name of their PersistentVolumeClaim.
        self.claims = {}
        # By the uid of their Pod, and then by its name for as long as there is a log.
        self.containers, self._logs = {}, {}
        # Faults: nodes that cannot pull images, that do nothing, and that never refresh a Pod's files.
        self.cannot_pull, self.silent, self.stale_files = set(), set(), set()
        self.serves_logs = True
        # Why the next container to end did, by the name of its Pod.
        self.reasons = {}
        # Each Pod as Kubernetes last had it, by name, since the portal deletes them.
        self.record = {}
        self.lock = threading.Lock()
        self._addresses = (f"10.244.{n // 250}.{n % 250 + 1}" for n in itertools.count())
        self._stopping = threading.Event()
        self._server = ThreadingHTTPServer(("127.0.0.1", 0), self._log_handler())
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(plane.certificate, plane.key)
        self._server.socket = context.wrap_socket(
            self._server.socket, server_side=True, do_handshake_on_connect=False
        )
        self.port = self._server.server_port
        self._threads = [threading.Thread(target=work) for work in (self._server.serve_forever, self._work)]

    def __enter__(self):
        for thread in self._threads:
            thread.start()
        return self

    def __exit__(self, *exception):
        self._stopping.set()
        self._server.shutdown()
        for thread in self._threads:
            thread.join()
        self._server.server_close()
        self.reset()

    def reset(self):
        for container in self.containers.values():
            container.kill()
        for each in (self.containers, self._logs, self.reasons, self.record):
            each.clear()
        for nodes in (self.cannot_pull, self.silent, self.stale_files):
            nodes.clear()
        self.serves_logs = True

    def kill(self, pod_name, *, reason):
        self.reasons[pod_name] = reason
        self._logs[pod_name].kill()

    def _work(self):
        while not self._stopping.wait(0.1):
            # The API server may be down, and any Pod may have changed since the list.
            with self.lock, suppress(httpx2.HTTPError):
                pods = self._plane.call("GET", PODS)["items"]
                for uid in self.containers.keys() - {pod["metadata"]["uid"] for pod in pods}:
                    self.containers.pop(uid).kill()
                for pod in pods:
                    self.record[pod["metadata"]["name"]] = pod
                    if (node := pod["spec"].get("nodeName")) and node not in self.silent:
                        self._sync(pod, node)

    def _sync(self, pod, node):
        metadata = pod["metadata"]
        container, deleted_by = self.containers.get(metadata["uid"]), metadata.get("deletionTimestamp")
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            if deleted_by and metadata["deletionGracePeriodSeconds"]:
                self._logs.pop(metadata["name"], None)
                self._plane.call("DELETE", f"{PODS}/{metadata['name']}", gracePeriodSeconds=0)
        elif container:
            if node not in self.stale_files:
                container.show_annotations(pod)
            if deleted_by:
                is_due = datetime.fromisoformat(deleted_by) <= datetime.now(UTC)
                container.send(signal.SIGKILL if is_due else signal.SIGTERM)
            self._report(pod, container.state())
        elif deleted_by:
            self._report(pod, {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown"}})
        elif node in self.cannot_pull:
            self._report(pod, PULL_FAILURE)
        else:
            self._report(pod, self._start(pod).state())

    def _start(self, pod):
        def read_secret(name):
            return self._plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}")

        uid = pod["metadata"]["uid"]
        container = Container(pod, self._folder / uid, claims=self.claims, read_secret=read_secret)
        container.start()
        self.containers[uid] = self._logs[pod["metadata"]["name"]] = container
        return container

    def _report(self, pod, state):
        name, spec = pod["metadata"]["name"], pod["spec"]["containers"][0]
        phase = "Running" if "running" in state else "Pending"
        if end := state.get("terminated"):
            phase = "Failed" if end["exitCode"] else "Succeeded"
            end["reason"] = self.reasons.get(name, end["reason"])
        if pod["status"].get("containerStatuses") and pod["status"]["phase"] == phase:
            return
        # Only ever listed: nothing connects to it.
        address = pod["status"].get("podIP") or next(self._addresses)
        container = {"name": spec["name"], "image": spec["image"], "imageID": "", "state": state}
        status = {
            "phase": phase,
            "podIP": address,
            "podIPs": [{"ip": address}],
            "containerStatuses": [container | {"ready": phase == "Running", "restartCount": 0}],
        }
        changes = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        self.record[name] = self._plane.call("PATCH", f"{PODS}/{name}/status", changes)

    def _log_handler(self):
        kubelet = self

        class LogHandler(BaseHTTPRequestHandler):
            def do_GET(self):
                """/containerLogs/NAMESPACE/POD/CONTAINER, as the API server asks."""
                url = urlsplit(self.path)
                container = kubelet._logs.get(url.path.split("/")[3])
                limit = int(parse_qs(url.query).get("limitBytes", [2**31])[0])
                body = container.log[:limit] if container else b"unable to retrieve container logs"
                self.send_response(200 if kubelet.serves_logs else 500)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *arguments):
                pass

        return LogHandler
