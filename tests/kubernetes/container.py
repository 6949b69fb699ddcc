"""Runs a Pod's container as processes, with pids and mounts of their own. Every image is this machine."""

import base64
import os
import re
import shlex
import signal
import subprocess
import threading
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import psutil

SYSTEM_FOLDERS = [path for path in ("/bin", "/etc", "/lib", "/lib64", "/usr") if Path(path).exists()]
DEVICES = ["/dev/null", "/dev/urandom", "/dev/zero"]
LINKS = {"fd": "/proc/self/fd", "stdout": "/proc/self/fd/1", "stderr": "/proc/self/fd/2"}
PATH = "/usr/bin:/bin:/usr/sbin"


def timestamp():
    return datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


def expand(text, variables):
    """As a kubelet does: $$ is $, $(NAME) is that variable if there is one, and the rest stays."""
    return re.sub(
        r"\$\$|\$\(([^)]*)\)",
        lambda found: "$" if found[1] is None else variables.get(found[1], found[0]),
        text,
    )


class Container:
    def __init__(self, pod, folder, *, claims, read_secret):
        self.spec = pod["spec"]["containers"][0]
        self.log = bytearray()
        self._pod, self._folder, self._claims, self._read_secret = pod, folder, claims, read_secret
        self._message = folder / "termination-log"
        self._shown = {}
        self._killed = False

    def start(self):
        security = self._pod["spec"]["securityContext"]
        variables = self._variables()
        groups = ",".join(map(str, [security["runAsGroup"], *security.get("supplementalGroups", [])]))
        command = [
            *["unshare", "--mount", "--pid", "--kill-child", "sh", "-ec", self._mount_script(), "container"],
            *["chroot", f"--userspec={security['runAsUser']}:{security['runAsGroup']}", f"--groups={groups}"],
            *[self._folder / "root", "env", "-i", *(f"{name}={value}" for name, value in variables.items())],
            *(expand(word, variables) for word in self.spec["command"] + self.spec.get("args", [])),
        ]
        output, input_ = os.pipe()
        os.fchown(input_, security["runAsUser"], -1)  # so that it can open /dev/stderr
        self.started_at = timestamp()
        self._process = subprocess.Popen(
            command, env={"PATH": PATH}, stdin=subprocess.DEVNULL, stdout=input_, stderr=input_
        )
        os.close(input_)
        self._reader = threading.Thread(target=self._follow, args=[output], daemon=True)
        self._reader.start()

    def state(self):
        if self._reader.is_alive():
            return {"running": {"startedAt": self.started_at}}
        code = self._process.returncode
        end = {
            "exitCode": 137 if self._killed else code if code >= 0 else 128 - code,
            "reason": "Error" if code else "Completed",
            "message": self._message.read_text(errors="replace")[-4096:],
        }
        return {"terminated": {"startedAt": self.started_at, "finishedAt": self._finished_at, **end}}

    def send(self, number):
        """To its first process. When that dies, the kernel kills the rest."""
        with suppress(psutil.NoSuchProcess):
            if self._process.poll() is None:
                for first in psutil.Process(self._process.pid).children():
                    self._killed |= number == signal.SIGKILL
                    first.send_signal(number)

    def kill(self):
        while self._reader.is_alive():
            self.send(signal.SIGKILL)
            self._reader.join(0.1)

    def shut_down(self):
        """As systemd does when its machine shuts down: SIGTERM to every process, and some time."""
        for process in psutil.Process(self._process.pid).children(recursive=True):
            with suppress(psutil.NoSuchProcess):
                process.terminate()
        self._reader.join(30)
        self.kill()

    def show_annotations(self, pod):
        """Bring the files of its downwardAPI volumes up to date."""
        for volume in pod["spec"].get("volumes", []):
            for item in volume.get("downwardAPI", {}).get("items", []):
                key = re.fullmatch(r"metadata\.annotations\['(.*)'\]", item["fieldRef"]["fieldPath"])[1]
                path = self._volume_folder(volume) / item["path"]
                value = pod["metadata"]["annotations"].get(key, "")
                if self._shown.get(path) != value:
                    draft = path.with_suffix(".new")
                    draft.write_text(value)
                    draft.replace(path)
                    self._shown[path] = value

    def _follow(self, output):
        while piece := os.read(output, 65536):
            self.log += piece
        os.close(output)
        self._process.wait()
        self._finished_at = timestamp()

    def _variables(self):
        variables = {"PATH": PATH}
        for variable in self.spec.get("env", []):
            if source := variable.get("valueFrom"):
                secret = self._read_secret(source["secretKeyRef"]["name"])
                value = base64.b64decode(secret["data"][source["secretKeyRef"]["key"]]).decode()
            else:
                value = expand(variable.get("value", ""), variables)
            variables[variable["name"]] = value
        return variables

    def _volume_folder(self, volume):
        if claim := volume.get("persistentVolumeClaim"):
            return self._claims[claim["claimName"]]
        folder = self._folder / "volumes" / volume["name"]
        folder.mkdir(parents=True, exist_ok=True)
        folder.chmod(0o777 if "emptyDir" in volume else 0o755)
        return folder

    def _mount_script(self):
        """The mounts are seen only inside, so from outside the root is a tree of empty folders."""
        root = self._folder / "root"
        self.show_annotations(self._pod)
        self._message.parent.mkdir(parents=True, exist_ok=True)
        self._message.touch()
        self._message.chmod(0o666)
        volumes = {volume["name"]: volume for volume in self._pod["spec"].get("volumes", [])}
        sources = {path: Path(path) for path in SYSTEM_FOLDERS + DEVICES}
        sources[self.spec["terminationMessagePath"]] = self._message
        for mount in self.spec.get("volumeMounts", []):
            sources[mount["mountPath"]] = self._volume_folder(volumes[mount["name"]])

        table = [f"proc {root}/proc proc defaults"]
        for folder in ("proc", "dev", "tmp"):
            (root / folder).mkdir(parents=True)
        (root / "tmp").chmod(0o1777)
        for name, target in LINKS.items():
            (root / "dev" / name).symlink_to(target)
        for path, source in sources.items():
            target = root / path.lstrip("/")
            target.mkdir(parents=True) if source.is_dir() else target.touch()
            table.append(f"{source} {target} none bind{',ro' if path in SYSTEM_FOLDERS else ''}")
        (self._folder / "fstab").write_text("\n".join(table) + "\n")
        return f'mount --no-mtab --all --fstab {shlex.quote(str(self._folder / "fstab"))}; exec "$@"'
