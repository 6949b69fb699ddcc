"""Runs the chart's Pod, as the API server has it, without an image.

Each container gets its own user, variables and volumes, on a read-only root, as the first process of its
own namespace. The image is this machine's system, this checkout and its Python.
"""

import base64
import os
import re
import shlex
import signal
import subprocess
import sys
from pathlib import Path
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest

from tests.kubernetes.container import DEVICES, PATH, SYSTEM_FOLDERS, expand
from tests.kubernetes.control_plane import ROOT
from tests.kubernetes.thorough.release import Tokens, put
from tests.waiting import free_port, wait_for

DOCKERFILE = (ROOT / "deploy" / "Dockerfile").read_text()
PYTHON = "/venv/bin/python"


class PortalPod:
    """`data` is the folder of the chart's claim."""

    def __init__(self, release, pod, folder, *, data):
        if not list(Path("/usr/lib").glob("**/libnss_extrausers.so.2")):
            pytest.fail("This needs Debian's libnss-extrausers, as the image has.", pytrace=False)
        self._release, self._pod, self._folder, self._data = release, pod, folder, data
        self.containers = {each["name"]: each for each in pod["spec"]["containers"]}
        self.port, self.tokens = free_port(), Tokens(release)
        self._security, self._processes = pod["spec"]["securityContext"], {}

    def start(self):
        self._make_etc()
        self.refresh_volumes()
        for container in self._pod["spec"]["initContainers"]:
            self._run(container, container["args"])
        for name, container in self.containers.items():
            # It shares this machine's network, where it must stay on loopback.
            arguments = [word.replace("0.0.0.0:8000", f"127.0.0.1:{self.port}") for word in container["args"]]
            self._processes[name] = subprocess.Popen(
                self._command(container, arguments), env={"PATH": PATH}, stdin=subprocess.DEVNULL
            )
        probe = self.containers["web"]["startupProbe"]
        patience_s = probe["periodSeconds"] * probe["failureThreshold"]
        assert wait_for(lambda: self.probe("startupProbe"), patience_s, every_s=0.5) == 200

    def stop(self):
        """Each must end on SIGTERM within the Pod's grace. Return their exit codes."""
        for process in self._processes.values():
            if process.poll() is None:
                for first in psutil.Process(process.pid).children():
                    first.send_signal(signal.SIGTERM)
        grace_s = self._pod["spec"]["terminationGracePeriodSeconds"]
        return {name: process.wait(grace_s) for name, process in self._processes.items()}

    def kill(self):
        for process in self._processes.values():
            process.kill()
            process.wait()

    def execute(self, *arguments):
        """As `kubectl exec … -- gpuportal`."""
        name = self._pod["metadata"]["annotations"]["kubectl.kubernetes.io/default-container"]
        return self._run(self.containers[name], arguments)

    def probe(self, kind):
        """The status of the answer, or None."""
        assert {name: process.poll() for name, process in self._processes.items() if process.poll()} == {}
        web = self.containers["web"]
        asked = web[kind]["httpGet"]
        assert {"name": asked["port"], "containerPort": 8000, "protocol": "TCP"} in web["ports"]
        headers = {header["name"]: header["value"] for header in asked["httpHeaders"]}
        url = f"http://127.0.0.1:{self.port}{asked['path']}"
        try:
            return httpx2.get(
                url, headers=headers, timeout=web[kind]["timeoutSeconds"], trust_env=False
            ).status_code
        except httpx2.TransportError:
            return None

    def refresh_volumes(self):
        """With a new token, too."""
        for volume in self._pod["spec"]["volumes"]:
            folder = self._folder_of(volume["name"])
            folder.mkdir(parents=True, exist_ok=True)
            is_writable = volume.keys() & {"emptyDir", "persistentVolumeClaim"}
            os.chown(folder, 0, self._security["fsGroup"])
            folder.chmod(0o2775 if is_writable else 0o755)
            for source in volume.get("projected", {}).get("sources", [volume]):
                for name, text in self._files_of(source).items():
                    put(folder / name, text)

    def _files_of(self, source):
        if token := source.get("serviceAccountToken"):
            assert self._pod["spec"]["serviceAccountName"] == "gpuportal"
            return {token["path"]: self.tokens.issue()}
        if fields := source.get("downwardAPI"):
            metadata = {f"metadata.{name}": value for name, value in self._pod["metadata"].items()}
            return {item["path"]: metadata[item["fieldRef"]["fieldPath"]] for item in fields["items"]}
        if wanted := source.get("configMap"):
            found = self._release.get("configmap", wanted["name"])
            assert found or wanted["optional"]
            data = found["data"] if found else {}
            return {item["path"]: data[item["key"]] for item in wanted.get("items", [])} or data
        return {}

    def _folder_of(self, name):
        (volume,) = (each for each in self._pod["spec"]["volumes"] if each["name"] == name)
        return self._data if "persistentVolumeClaim" in volume else self._folder / "volumes" / name

    def _run(self, container, arguments):
        command = self._command(container, arguments)
        result = subprocess.run(command, env={"PATH": PATH}, capture_output=True, text=True, timeout=600)
        assert result.returncode == 0, result.stdout + result.stderr
        return result.stdout

    def _command(self, container, arguments):
        assert "command" not in container, "The image's entrypoint is gpuportal."
        root, ids = self._folder / "root", f"{self._security['runAsUser']}:{self._security['runAsGroup']}"
        assert f"\nUSER {ids}\n" in DOCKERFILE
        return [
            *["setpriv", "--pdeathsig=KILL", "unshare", "--mount", "--pid", "--kill-child"],
            *["sh", "-ec", self._mount_script(container, root), "container"],
            *["chroot", f"--userspec={ids}", f"--groups={self._security['fsGroup']}", root],
            *["env", "-i", *(f"{name}={value}" for name, value in self._variables(container).items())],
            # A change of user has made the kernel forget to end it with its parent.
            *["setpriv", "--pdeathsig=KILL", "--no-new-privs", PYTHON, "-m", "gpuportal", *arguments],
        ]

    def _variables(self, container):
        def secret(name):
            data = self._release.plane.call("GET", f"{self._release.path}/secrets/{name}")["data"]
            return {key: base64.b64decode(value).decode() for key, value in data.items()}

        server = urlsplit(self._release.plane.url)
        variables = {"PATH": PATH, "HOME": "/var/lib/gpuportal", "PYTHONPATH": "/src"}
        variables |= dict(re.findall(r"^ENV (\w+)=(.*)", DOCKERFILE, re.MULTILINE))
        variables |= {"KUBERNETES_SERVICE_HOST": server.hostname, "KUBERNETES_SERVICE_PORT": server.port}
        for source in container["envFrom"]:
            variables |= secret(source["secretRef"]["name"])
        for variable in container["env"]:
            if source := variable.get("valueFrom", {}).get("secretKeyRef"):
                variables[variable["name"]] = secret(source["name"])[source["key"]]
            else:
                variables[variable["name"]] = expand(variable["value"], variables)
        return variables

    def _make_etc(self):
        """None of this machine's accounts, and the Dockerfile's own change to how they are looked up."""
        etc = self._folder / "etc"
        etc.mkdir(parents=True)
        put(
            etc / "passwd",
            "gpuportal:x:999:999::/var/lib/gpuportal:/bin/sh\nnobody:x:65534:65534::/:/bin/sh\n",
        )
        put(etc / "group", "gpuportal:x:999:\nnogroup:x:65534:\n")
        put(etc / "nsswitch.conf", "passwd: files\ngroup: files\nhosts: files\n")
        (edit,) = re.findall(r"^RUN (sed .*) /etc/nsswitch.conf$", DOCKERFILE, re.MULTILINE)
        subprocess.run([*shlex.split(edit), etc / "nsswitch.conf"], check=True)

    def _mount_script(self, container, root):
        """The mounts are seen only inside. The root belongs to root, so the portal cannot write in it."""
        image = {path: Path(path) for path in {*SYSTEM_FOLDERS, sys.base_prefix}}
        image |= {"/src": ROOT, "/venv": Path(sys.prefix)}
        image |= {f"/etc/{file.name}": file for file in (self._folder / "etc").iterdir()}
        mounts = [(path, source, True) for path, source in image.items()]
        mounts += [(path, Path(path), False) for path in DEVICES]
        for mount in container["volumeMounts"]:
            mounts.append((mount["mountPath"], self._folder_of(mount["name"]), mount.get("readOnly")))

        lines = [f"mkdir -p {root}/proc {root}/dev/shm", f"mount -t proc proc {root}/proc"]
        lines.append(f"mount -t tmpfs shm {root}/dev/shm")
        for path, source, is_read_only in sorted(mounts):
            target = f"{root}{path}"
            lines.append(f"[ -e {target} ] || {'mkdir -p' if source.is_dir() else 'touch'} {target}")
            lines.append(f"mount --no-mtab --bind {'--read-only' * bool(is_read_only)} {source} {target}")
        return "\n".join(["umask 022", *lines, 'exec "$@"'])


class Ingress(httpx2.HTTPTransport):
    """Whatever the address, it hands the request to the Pod on loopback, as one that came by HTTPS."""

    def __init__(self, port):
        super().__init__(limits=httpx2.Limits(max_keepalive_connections=0))
        self._port = port

    def handle_request(self, request):
        url = request.url.copy_with(scheme="http", host="127.0.0.1", port=self._port)
        headers = [*request.headers.items(), ("X-Forwarded-Proto", "https")]
        return super().handle_request(
            httpx2.Request(request.method, url, headers=headers, content=request.read())
        )
