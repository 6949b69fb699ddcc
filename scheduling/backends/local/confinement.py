"""What systemd is to hold an isolated run to: its GPUs, its memory and its share of the CPUs."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from scheduling.backends.protocol import Launch, LaunchRefused, Rank

from .nodes import memory_for_runs_mb
from .nvml import Device
from .supervisor.order import Scope

SLICE = "gpuportal.slice"
# The kernel gives drivers of character devices no others.
CHARACTER_MAJORS = range(1, 512)
# Of /dev/nvidia-modeset, which Vulkan needs and may create only when it does.
MODESET_MINOR = 254
WEIGHT_PER_CPU, HIGHEST_WEIGHT = 10, 10_000
# A small machine's proportion for one of many virtual GPUs would not even start Python.
LEAST_DEFAULT_MEMORY_MB = 1024


@dataclass(frozen=True)
class Systemd:
    # Where /dev, /run, /sys and /usr are.
    root: Path = Path("/")

    def why_it_cannot_confine(self) -> str:
        """Empty if it can. The web server asks too, so this needs no privilege."""
        controllers = self._cgroups / "cgroup.controllers"
        if not (self.root / "run/systemd/system").is_dir():
            return "this machine does not run systemd"
        if (self.root / "run/systemd/container").exists():
            return "systemd runs in a container here, where it cannot close devices"
        if not (controllers.exists() and {"cpu", "memory"} <= set(controllers.read_text().split())):
            return "CPUs and memory are not under cgroup v2. Boot with systemd.unified_cgroup_hierarchy=1"
        if not (self.root / "run/dbus/system_bus_socket").exists():
            return "D-Bus does not run. Install the package dbus"
        return ""

    def scope_for(self, launch: Launch, own: Sequence[Device]) -> Scope:
        gpus = set(self.root.glob("dev/nvidia[0-9]*"))
        own_gpus = {self.root / f"dev/nvidia{device.minor}" for device in own}
        if not own_gpus <= gpus:
            raise LaunchRefused("One of its GPUs has no device file in /dev. Tell an administrator.")
        cpus = sum(max(1, rank.cpus) for rank in launch.ranks)
        return Scope(
            busctl=str(self.root / "usr/bin/busctl"),
            cgroup=str(self._cgroups / SLICE / f"gpuportal-run-{launch.run.key}.scope"),
            description=f"GPU Portal run {launch.run.key} of {launch.run.unix_account or 'the demo'}",
            cpu_weight=min(cpus * WEIGHT_PER_CPU, HIGHEST_WEIGHT),
            devices=[*_all_devices_but(gpus), *sorted(map(str, own_gpus))],
            others_gpus=sorted(map(str, gpus - own_gpus)),
            all_runs_memory_mb=memory_for_runs_mb(),
        )

    @property
    def _cgroups(self) -> Path:
        return self.root / "sys/fs/cgroup"


def memory_limit_mb(launch: Launch, rank: Rank) -> int:
    return rank.memory_mb if launch.asked_for_memory else max(rank.memory_mb, LEAST_DEFAULT_MEMORY_MB)


def _all_devices_but(gpus: set[Path]) -> list[str]:
    """systemd takes only a list of what is allowed.

    Drivers are listed by number, since one such as nvidia-uvm may be loaded only when the job first uses it.
    """
    closed = {os.major(gpu.stat().st_rdev) for gpu in gpus}
    others = [f"char-{major}" for major in CHARACTER_MAJORS if major not in closed]
    beside_gpus = ["/dev/nvidiactl", *(f"/dev/char/{major}:{MODESET_MINOR}" for major in closed)]
    return ["block-*", *others, *(beside_gpus if gpus else [])]
