"""Debian 12 under QEMU's software emulation: the only place where tests run systemd, containerd or a kubelet.

It has one CPU, 10 to 20 times slower than the host's, and reaches nothing but the ports that a test gives it.
"""

import os
import socket
import subprocess
from pathlib import Path

import pytest

from tests.waiting import free_port, wait_for

ROOT = Path(__file__).resolve().parents[2]
BUILD = Path(os.environ.get("GPUPORTAL_MACHINE") or ROOT / ".venv" / "machine").resolve()
# Where the machine finds the ports in `to_host`.
HOST = "10.0.2.100"
BOOT_TIMEOUT_S = 600


class Machine:
    """A context manager. What it writes to its disk outlives a reboot, and is thrown away at the end.

    `shared` is a folder of the host's, which it has at /shared with the same owners.
    `from_host` maps ports on the host's loopback to its own, and `to_host` ports of HOST to the loopback's.
    `cable` is two UDP ports. Another machine that has them the other way round is on its second network.
    """

    def __init__(self, folder, *, shared, name="gpu-1", memory_mb=2048, from_host=(), to_host=(), cable=None):
        if not (BUILD / "sources").exists():
            pytest.fail(f"{BUILD} has no disk. Run tests/vm/build-machine.", pytrace=False)
        self.folder, self.name = folder, name
        self._ssh_port = free_port()
        network = ["user", "model=virtio-net-pci", "mac=52:54:00:00:02:15", "restrict=on", "ipv6=off"]
        for outer, inner in {self._ssh_port: 22, **dict(from_host)}.items():
            network.append(f"hostfwd=tcp:127.0.0.1:{outer}-:{inner}")
        for inner, outer in dict(to_host).items():
            # With no command, QEMU carries only one connection.
            network.append(f"guestfwd=tcp:{HOST}:{inner}-cmd:nc -N 127.0.0.1 {outer}")
        boot = f"root=/dev/vda rw console=ttyS0 quiet mitigations=off net.ifnames=0 systemd.hostname={name}"
        self._arguments = [
            *(
                "-accel",
                "tcg,tb-size=512",
                "-smp",
                "1",
                "-m",
                str(memory_mb),
                "-nodefaults",
                "-display",
                "none",
            ),
            *("-serial", "stdio", "-monitor", f"unix:{folder}/monitor,server,nowait"),
            *("-kernel", BUILD / "kernel", "-initrd", BUILD / "initrd", "-append", boot),
            *("-drive", f"file={BUILD}/disk,format=raw,if=virtio,snapshot=on", "-device", "virtio-rng-pci"),
            *("-virtfs", f"local,path={shared},mount_tag=shared,security_model=passthrough"),
            *("-nic", ",".join(network)),
        ]
        if cable:
            near, far = (f"127.0.0.1:{port}" for port in cable)
            card = f"model=virtio-net-pci,mac=52:54:00:00:03:0{1 + (cable[0] > cable[1])}"
            self._arguments += ["-nic", f"socket,{card},localaddr={near},udp={far}"]

    def __enter__(self):
        """It is switched on. Call `wait_until_up` next."""
        self.folder.mkdir(parents=True, exist_ok=True)
        with (self.folder / "console.log").open("a") as console:
            self._qemu = subprocess.Popen(
                ["setpriv", "--pdeathsig=KILL", "qemu-system-x86_64", *self._arguments],
                env={"PATH": os.defpath, "TMPDIR": str(self.folder)},
                stdin=subprocess.DEVNULL,
                stdout=console,
                stderr=console,
                start_new_session=True,
            )
        return self

    def __exit__(self, *exception):
        self._qemu.kill()
        self._qemu.wait()

    def run(self, command, *, stdin="", timeout_s=600):
        """Run a line of the shell as root, and return its output. It must succeed."""
        result = self.attempt(command, stdin=stdin, timeout_s=timeout_s)
        assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        return result.stdout

    def attempt(self, command, *, stdin="", timeout_s=600):
        options = {
            "IdentityFile": BUILD / "key",
            "IdentitiesOnly": "yes",
            "UserKnownHostsFile": self.folder / "known_hosts",
            "StrictHostKeyChecking": "accept-new",
            "KexAlgorithms": "curve25519-sha256",  # the default takes seconds here
            "BatchMode": "yes",
            "LogLevel": "ERROR",
            "ConnectTimeout": 20,
            "ServerAliveInterval": 20,
        }
        ssh = ["ssh", "-F", "none", "-p", str(self._ssh_port), *(f"-o{k}={v}" for k, v in options.items())]
        return subprocess.run(
            [*ssh, "root@127.0.0.1", command], input=stdin, capture_output=True, text=True, timeout=timeout_s
        )

    def put(self, path, text):
        self.run(f"install -D -m 644 /dev/stdin {path}", stdin=text)

    def wait_until_up(self, *, unlike=""):
        def is_up():
            assert self._qemu.poll() is None, (self.folder / "console.log").read_text()[-3000:]
            return self.boot_id() not in ("", unlike)

        wait_for(is_up, BOOT_TIMEOUT_S, every_s=1)

    def reboot(self):
        """As `systemctl reboot` does: every process gets SIGTERM first."""
        before = self.boot_id()
        self.attempt("systemctl reboot")
        self.wait_until_up(unlike=before)

    def freeze(self):
        """It does nothing, and answers nothing, until `reset`."""
        self._tell_qemu("stop")

    def reset(self):
        """As its reset button does: what was not yet on its disk is lost."""
        self._tell_qemu("system_reset")
        self._tell_qemu("cont")
        self.wait_until_up()

    def boot_id(self):
        """Empty while it does not answer."""
        return self.attempt("cat /proc/sys/kernel/random/boot_id").stdout.strip()

    def _tell_qemu(self, command):
        with socket.socket(socket.AF_UNIX) as monitor:
            monitor.settimeout(60)
            monitor.connect(str(self.folder / "monitor"))
            monitor.sendall(f"{command}\n".encode())
            answer = b""
            while answer.count(b"(qemu) ") < 2:
                answer += monitor.recv(4096)
