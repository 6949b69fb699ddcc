"""Moves the supervisor into a systemd scope of the run's own, and gives each rank a cgroup inside it.

gpuportal.slice                 all runs: the memory that the machine has for them
  gpuportal-run-KEY.scope       one run: its devices, and its weight for the CPUs
    supervisor                  outside the ranks' limits, so that it lives to tell of them
    rank-0, rank-1, ...         each one's memory
"""

import os
import signal
import subprocess
import time
from pathlib import Path

from .cgroups import Cgroup
from .order import Scope

# What systemd sends to all of a scope to stop it, as at a reboot. Programs ignore it unless they ask for it,
# so only the supervisor learns of the stop, and the job gets a proper notice.
STOP_SIGNAL = signal.SIGURG
# From that notice to the kill. It is how long systemd waits for a service.
STOP_GRACE_S = 90
# A shutdown stops these only after the run, which needs them to save and would otherwise fail first.
NEEDED = [
    *("local-fs.target", "remote-fs.target", "network.target"),
    *("nvidia-persistenced.service", "nvidia-fabricmanager.service"),
]
ENTER_TIMEOUT_S = 60
MANAGER = ["org.freedesktop.systemd1", "/org/freedesktop/systemd1", "org.freedesktop.systemd1.Manager"]

# By name: a D-Bus signature, and then the value as busctl takes it.
Properties = dict[str, list[object]]


class ScopeError(Exception):
    """The run cannot be confined, and so must not start."""


def enter(scope: Scope) -> Cgroup:
    cgroup = Cgroup(Path(scope.cgroup))
    # Not by systemd-run, which has systemd write out the whole list of devices again for each one in it.
    _call(scope, "StartTransientUnit", "ssa(sv)a(sa(sv))", cgroup.path.name, "fail", *_flat(_unit(scope)), 0)
    _wait_until_inside(scope, cgroup)
    of_all_runs = _flat({"MemoryMax": ["t", scope.all_runs_memory_mb * 2**20]})
    _call(scope, "SetUnitProperties", "sba(sv)", cgroup.path.parent.name, "true", *of_all_runs)

    # systemd only logs that it could not filter devices. The job's indices would then be others' GPUs.
    if reachable := [path for path in scope.others_gpus if os.access(path, os.R_OK)]:
        raise ScopeError(f"systemd has not closed {reachable[0]} to it. The kernel needs CONFIG_CGROUP_BPF.")
    # A cgroup that shares anything out among its children may have no process itself.
    cgroup.child("supervisor").join()
    cgroup.set("cgroup.subtree_control", "+cpu +memory")
    return cgroup


def _unit(scope: Scope) -> Properties:
    devices = [word for device in scope.devices for word in (device, "rwm")]
    return {
        "Description": ["s", scope.description],
        "PIDs": ["au", 1, os.getpid()],
        "Slice": ["s", Path(scope.cgroup).parent.name],
        # This also keeps systemd from stopping the scope when a rank runs out of memory.
        "Delegate": ["b", "true"],
        "CPUWeight": ["t", scope.cpu_weight],
        "DevicePolicy": ["s", "closed"],
        "DeviceAllow": ["a(ss)", len(scope.devices), *devices],
        "After": ["as", len(NEEDED), *NEEDED],
        "KillSignal": ["i", STOP_SIGNAL.value],
        "TimeoutStopUSec": ["t", (STOP_GRACE_S + 10) * 10**6],
        "CollectMode": ["s", "inactive-or-failed"],
    }


def _wait_until_inside(scope: Scope, cgroup: Cgroup) -> None:
    deadline = time.monotonic() + ENTER_TIMEOUT_S
    while not cgroup.processes():
        if time.monotonic() > deadline:
            # Or it might yet start, around whichever process has this pid by then.
            _call(scope, "StopUnit", "ss", cgroup.path.name, "replace")
            raise ScopeError(f"systemd did not start {cgroup.path.name}. See `systemctl list-jobs`.")
        time.sleep(0.01)


def _flat(properties: Properties) -> list[object]:
    return [len(properties), *(word for name, value in properties.items() for word in (name, *value))]


def _call(scope: Scope, method: str, *arguments: object) -> None:
    command = [scope.busctl, "call", "--", *MANAGER, method, *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, text=True)
    if result.returncode:
        raise ScopeError(result.stderr.strip())
