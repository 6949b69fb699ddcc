"""Stands in for every node's kubelet: runs the Pods that the scheduler binds, and serves their logs.

Every status that it reports is one that a real kubelet did, from recordings.py.
"""

import itertools
import signal
import ssl
import threading
from collections import Counter
from contextlib import suppress
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import httpx2

from tests.kubernetes import recordings
from tests.kubernetes.container import Container, timestamp
from tests.kubernetes.control_plane import NAMESPACE

PODS = f"/api/v1/namespaces/{NAMESPACE}/pods"


class Kubelet:
    """Pods of other namespaces are left alone. Bound, they hold their GPUs all the same."""

    def __init__(self, plane, folder):
        self._plane, self._folder = plane, folder
        # Folders, by the name of their PersistentVolumeClaim.
        self.claims = {}
        # By the uid of their Pod, and then by its name for as long as there is a log.
        self.containers, self._logs = {}, {}
        # Faults, as sets of nodes. A silent one does nothing, and a stale one never refreshes a Pod's files.
        self.cannot_pull, self.pulls_slowly, self.cannot_start = set(), set(), set()
        self.silent, self.stale_files = set(), set()
        self.serves_logs = True
        # By uid: the recording by which a Pod is to end, and how many of its statuses have been said.
        self._endings, self._said = {}, Counter()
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
        for each in (self.containers, self._logs, self._endings, self._said, self.record):
            each.clear()
        for nodes in (self.cannot_pull, self.pulls_slowly, self.cannot_start, self.silent, self.stale_files):
            nodes.clear()
        self.serves_logs = True

    def befall(self, pod_name, recording):
        """End a running Pod as that recording has it."""
        self._endings[self.record[pod_name]["metadata"]["uid"]] = recording
        container = self._logs[pod_name]
        container.shut_down() if recording == "reboot" else container.kill()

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
        """One step, so that the portal may look between any two statuses."""
        metadata = pod["metadata"]
        uid, deleted_by = metadata["uid"], metadata.get("deletionTimestamp")
        if pod["status"]["phase"] in ("Succeeded", "Failed"):
            if deleted_by and metadata["deletionGracePeriodSeconds"]:
                self._logs.pop(metadata["name"], None)
                self._plane.call("DELETE", f"{PODS}/{metadata['name']}", gracePeriodSeconds=0)
        elif uid in self.containers:
            self._follow(pod, node, self.containers[uid])
        elif "startTime" not in pod["status"]:
            self._announce_pull(pod, node)
            self._say(pod, recordings.statuses("finish")[0])
        elif node in self.cannot_pull | self.pulls_slowly:
            *failures, after_deletion = recordings.statuses("failed_pull")[1:]
            if deleted_by:
                self._say(pod, after_deletion)
            elif node in self.cannot_pull:
                self._say_next(pod, failures[:2])
        elif node in self.cannot_start:
            self._say_next(pod, recordings.statuses("start_error")[1:])
        else:
            self._follow(pod, node, self._start(pod))  # even if it has been deleted meanwhile

    def _follow(self, pod, node, container):
        if node not in self.stale_files:
            container.show_annotations(pod)
        if deleted_by := pod["metadata"].get("deletionTimestamp"):
            is_due = datetime.fromisoformat(deleted_by) <= datetime.now(UTC)
            container.send(signal.SIGKILL if is_due else signal.SIGTERM)
        state = container.state()
        if not (end := state.get("terminated")):
            if pod["status"]["phase"] == "Pending":
                self._say(pod, recordings.split("finish")[1][0], state)
            return
        if name := self._endings.get(pod["metadata"]["uid"]):
            end = {key: end[key] for key in ("startedAt", "message")}
        else:
            name = "failure" if end["exitCode"] else "finish"
        self._say_next(pod, recordings.split(name)[2], {"terminated": end})

    def _start(self, pod):
        def read_secret(name):
            return self._plane.call("GET", f"/api/v1/namespaces/{NAMESPACE}/secrets/{name}")

        uid = pod["metadata"]["uid"]
        container = Container(pod, self._folder / uid, claims=self.claims, read_secret=read_secret)
        container.start()
        self.containers[uid] = self._logs[pod["metadata"]["name"]] = container
        return container

    def _announce_pull(self, pod, node):
        if node in self.cannot_pull | self.pulls_slowly:
            metadata, container = pod["metadata"], pod["spec"]["containers"][0]
            subject = {key: metadata[key] for key in ("name", "namespace", "uid")}
            event = {
                "metadata": {"generateName": metadata["name"]},
                "involvedObject": subject
                | {"kind": "Pod", "fieldPath": f"spec.containers{{{container['name']}}}"},
                "reason": "Pulling",
                "message": f'Pulling image "{container["image"]}"',
            }
            self._plane.call("POST", f"/api/v1/namespaces/{NAMESPACE}/events", event)

    def _say_next(self, pod, statuses, state=None):
        uid = pod["metadata"]["uid"]
        if self._said[uid] < len(statuses):
            self._say(pod, statuses[self._said[uid]], state)
            self._said[uid] += 1

    def _say(self, pod, recorded, state=None):
        name = pod["metadata"]["name"]
        # Only ever listed: nothing connects to it.
        address = pod["status"].get("podIP") or next(self._addresses)
        status = recordings.replayed(recorded, pod, now=timestamp(), state=state)
        status |= {"podIP": address, "podIPs": [{"ip": address}]}
        changes = {"metadata": {"resourceVersion": pod["metadata"]["resourceVersion"]}, "status": status}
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
