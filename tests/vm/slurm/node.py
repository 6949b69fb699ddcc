"""An emulated machine as the sandbox's node n1: Debian's slurmd under systemd, with cgroups.

The controller and n2 stay on the host. The machine has the sandbox's work folder under the same path,
over 9p, which has no named pipes.
"""

import base64

from tests.vm.machine import BOOT_TIMEOUT_S, HOST, Machine
from tests.waiting import wait_for

# Slurm's own way to keep a job to its GPUs and its memory.
CGROUP_CONF = "ConstrainDevices=yes\nConstrainRAMSpace=yes\nConstrainSwapSpace=yes\n"
# ppdev (99) is a real driver that opens under any minor without hardware.
GPUS = "".join(f"c /dev/nvidia{number} 0666 - - - 99:{number}\n" for number in range(8))
# Prints the numbers of those that open.
OPEN_GPUS = "for n in 0 1 2 3 4 5 6 7; do (: <>/dev/nvidia$n) 2>/dev/null && printf '%s ' $n; done; echo"
ON_THE_NODE = {
    "SlurmctldHost": f"controller({HOST})",
    "ProctrackType": "proctrack/cgroup",
    "TaskPlugin": "task/cgroup",
    "SlurmdSpoolDir": "/var/lib/slurm/slurmd",
    "SlurmdPidFile": "/run/slurmd.pid",
    "AuthInfo": "cred_expire=60",
    "CommunicationParameters": "",
    "AccountingStorageType": "",
    "AccountingStorageTRES": "",
}


class Node(Machine):
    def __init__(self, slurm, folder):
        self._slurm = slurm
        self._lines = (slurm.folder / "slurm.conf").read_text().splitlines()
        port = int(next(line for line in self._lines if line.startswith("SlurmctldPort=")).split("=")[1])
        super().__init__(
            folder, shared=slurm.folder.parent, from_host={port + 1: port + 1}, to_host={port: port}
        )

    def join(self):
        self._slurm.control("stop", "slurmd-n1")
        self.wait_until_up()
        for path, text in self._files().items():
            self.put(path, text)
        key = base64.b64encode((self._slurm.folder / "munge.key").read_bytes()).decode()
        self.run("base64 -d >/etc/munge/munge.key", stdin=key)
        self.run("systemd-tmpfiles --create node.conf && systemctl enable --now munge slurmd && sync")
        self.wait_until_registered()

    def wait_until_registered(self):
        def is_registered():
            said = self._slurm.run("scontrol", "show", "node", "n1", SLURM_TIME_FORMAT="%s")
            return abs(int(said.split("BootTime=")[1].split()[0]) - booted_at) < 20

        booted_at = int(self.run("grep btime /proc/stat").split()[1])
        wait_for(is_registered, BOOT_TIMEOUT_S, every_s=1)

    def _files(self):
        folder, work = self._slurm.folder, self._slurm.work
        links = f"L {folder} - - - - /etc/slurm\nL {work} - - - - /shared/work\n"
        lines = [line for line in self._lines if line.split("=")[0] not in ON_THE_NODE]
        lines += [f"{name}={value}" for name, value in ON_THE_NODE.items() if value]
        return {
            "/etc/slurm/slurm.conf": "\n".join([*lines, ""]),
            "/etc/slurm/cgroup.conf": CGROUP_CONF,
            "/etc/slurm/gres.conf": "Name=gpu Type=fake File=/dev/nvidia[0-7]\n",
            **{
                f"/etc/slurm/{name}": (folder / name).read_text()
                for name in ("topology.conf", "cli_filter.lua")
            },
            "/etc/default/slurmd": "SLURMD_OPTIONS='-N n1'\n",
            "/etc/systemd/system/slurmd.service.d/shared.conf": "[Unit]\nRequiresMountsFor=/shared\n",
            "/etc/tmpfiles.d/node.conf": GPUS + links,
        }
