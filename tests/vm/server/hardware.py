"""Makes the machine a shared server: three stand-in GPUs, and two researchers."""

from pathlib import Path

from tests.install.conftest import run
from tests.vm.machine import Machine
from tests.vm.server import remote_backend
from tests.waiting import free_port

MEMORY_MB = 6144
# Leads to the portal, which listens only on the machine's loopback.
PROXY_PORT = 8080
# Real drivers that need no hardware: ppdev (99) opens under any of 16 minors, and cpuid (203) is not loaded.
DEVICES = {"0": "99:0", "1": "99:1", "2": "99:2", "ctl": "99:15", "-uvm": "203:0"}
# Prints the numbers of those that open.
OPEN_GPUS = "for n in 0 1 2; do (: <>/dev/nvidia$n) 2>/dev/null && printf '%s ' $n; done; echo"


class SharedServer(Machine):
    def __init__(self, folder):
        self.shared = folder / "shared"
        self.shared.mkdir(parents=True)
        # By its own port, the host's that leads there.
        self.ports = {inner: free_port() for inner in (remote_backend.PORT, PROXY_PORT)}
        forwards = {outer: inner for inner, outer in self.ports.items()}
        super().__init__(folder, shared=self.shared, memory_mb=MEMORY_MB, from_host=forwards)

    def equip(self):
        library = self.shared / "libnvidia-ml.so.1"
        run("gcc", "-shared", "-fPIC", "-o", library, Path(__file__).with_name("gpus.c"))
        nodes = "".join(f"c /dev/nvidia{name} 0666 - - - {number}\n" for name, number in DEVICES.items())
        self.wait_until_up()
        self.put("/etc/tmpfiles.d/gpus.conf", nodes)
        self.run(
            "systemd-tmpfiles --create gpus.conf && cp /shared/libnvidia-ml.so.1 /usr/local/lib && ldconfig"
            " && useradd --create-home ada && useradd --create-home grace && sync"
        )
