"""Finds processes that compute on a GPU but belong to no run."""

from collections.abc import Collection, Sequence
from dataclasses import replace

from scheduling.backends.protocol import GpuReport, NodeReport, OutsideReport

from .nvml import Device, read_devices
from .runs import is_supervised
from .supervisor.processes import Process, ProcessTree
from .supervisor.run_folder import RunFolder, RunLock
from .unknown_runs import UnknownRun
from .users import user_name

UNKNOWN_USER = "unknown user"


def outside_work(devices: Sequence[Device], runs: Collection[RunFolder]) -> dict[str, OutsideReport]:
    """By GPU UUID. `runs` are those that were holding GPUs when the dispatcher last looked.

    A GPU with several strangers on it counts once, for the one with the lowest pid.
    """
    suspects = _strangers(devices, runs)
    if not suspects:
        return {}
    # A run's process that ends between our question to the driver and our look at /proc seems a stranger.
    confirmed = _strangers(read_devices(), runs)
    return {
        uuid: OutsideReport(f"{uuid}/{pid}", f"pid {pid}", owner, account="", gpus=1, nodes=[])
        for (uuid, pid), owner in sorted(confirmed.items(), reverse=True)
        if (uuid, pid) in suspects
    }


def with_unknown_run(
    nodes: Sequence[NodeReport], outside: Sequence[OutsideReport], run: UnknownRun, tree: ProcessTree
) -> tuple[list[NodeReport], list[OutsideReport]]:
    """It holds all of its GPUs, busy or not, in place of whichever of its processes were seen on them."""
    owner = _owner_of(next(iter(tree.children(run.supervisor.pid)), run.supervisor))
    name, uuids = f"run {run.key}", set(run.gpu_uuids)
    its_nodes = [node.name for node in nodes if any(gpu.uuid in uuids for gpu in node.gpus)]
    report = OutsideReport(run.key, name, owner, "", len(uuids), its_nodes, run_key=run.key)

    def marked(gpu: GpuReport) -> GpuReport:
        return replace(gpu, outside_holder=f"{owner} ({name})") if gpu.uuid in uuids else gpu

    others = [each for each in outside if each.key.rpartition("/")[0] not in uuids]
    return [replace(node, gpus=list(map(marked, node.gpus))) for node in nodes], [*others, report]


def _strangers(devices: Sequence[Device], runs: Collection[RunFolder]) -> dict[tuple[str, int], str]:
    on_gpus = [(device.uuid, pid) for device in devices for pid in device.pids]
    if not on_gpus:
        return {}
    tree = ProcessTree()
    claims = [claim for run in runs if isinstance(claim := run.beginning(), RunLock)]
    held_gpus = {uuid for claim in claims for uuid in claim.gpu_uuids}
    # These cover a lost run, whose processes are dying with no supervisor above them.
    last_seen = {process for run in runs if (beat := run.heartbeat()) for process in beat.processes}
    of_runs = last_seen | {claim.supervisor for claim in claims if is_supervised(claim)}
    of_runs.update(process for claim in claims for process in claim.confined_processes())

    strangers = {}
    for uuid, pid in on_gpus:
        lineage = tree.lineage(pid)
        if not lineage:
            # It has just ended, or is in another pid namespace. On a run's GPU, take it to be the run's.
            if uuid not in held_gpus:
                strangers[uuid, pid] = UNKNOWN_USER
        elif of_runs.isdisjoint(lineage):
            strangers[uuid, pid] = _owner_of(lineage[0])
    return strangers


def _owner_of(process: Process) -> str:
    uid = process.uid()
    return UNKNOWN_USER if uid is None else user_name(uid)
