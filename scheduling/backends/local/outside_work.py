"""Finds processes that compute on a GPU but belong to no run."""

from collections.abc import Collection, Sequence
from pathlib import Path

from scheduling.backends.protocol import OutsideReport

from .nvml import Device, read_devices
from .runs import is_supervised
from .supervisor.processes import Process, ProcessTree
from .supervisor.run_folder import Claim, RunFolder
from .users import user_name

UNKNOWN_USER = "unknown user"


def outside_work(
    devices: Sequence[Device], runs_dir: Path, runs: Collection[RunFolder]
) -> dict[str, OutsideReport]:
    """By GPU UUID. `runs` are those that were holding GPUs when the dispatcher last looked.

    A GPU with several strangers on it counts once, for the one with the lowest pid.
    """
    suspects = _strangers(devices, runs_dir, runs)
    if not suspects:
        return {}
    # A run's process that ends between our question to the driver and our look at /proc seems a stranger.
    confirmed = _strangers(read_devices(), runs_dir, runs)
    return {
        uuid: OutsideReport(f"{uuid}/{pid}", f"pid {pid}", owner, account="", gpus=1, nodes=[])
        for (uuid, pid), owner in sorted(confirmed.items(), reverse=True)
        if (uuid, pid) in suspects
    }


def _strangers(
    devices: Sequence[Device], runs_dir: Path, runs: Collection[RunFolder]
) -> dict[tuple[str, int], str]:
    on_gpus = [(device.uuid, pid) for device in devices for pid in device.pids]
    if not on_gpus:
        return {}
    tree = ProcessTree()
    claims = [claim for run in runs if isinstance(claim := run.beginning(), Claim)]
    held_gpus = {uuid for claim in claims for uuid in claim.gpu_uuids}
    # These cover a lost run, whose processes are dying with no supervisor above them.
    last_seen = {process for run in runs if (beat := run.heartbeat()) for process in beat.processes}

    strangers = {}
    for uuid, pid in on_gpus:
        lineage = tree.lineage(pid)
        if not lineage:
            # It has just ended, or is in another pid namespace. On a run's GPU, take it to be the run's.
            if uuid not in held_gpus:
                strangers[uuid, pid] = UNKNOWN_USER
        elif not any(process in last_seen or _is_supervisor(process, runs_dir) for process in lineage):
            strangers[uuid, pid] = _owner_of(lineage[0])
    return strangers


def _is_supervisor(process: Process, runs_dir: Path) -> bool:
    arguments = process.arguments()
    if not arguments or Path(arguments[-1]).parent != runs_dir:
        return False
    # Anyone can choose their arguments, so the run's own record decides.
    try:
        claim = RunFolder(Path(arguments[-1])).beginning()
    except OSError:
        return False
    return isinstance(claim, Claim) and claim.supervisor == process and is_supervised(claim)


def _owner_of(process: Process) -> str:
    uid = process.uid()
    return UNKNOWN_USER if uid is None else user_name(uid)
