"""The backend protocol for this machine. It keeps nothing in memory: every answer comes from files."""

import os
import re
import time
from collections.abc import Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from datetime import datetime
from pathlib import Path

from gpuportal.limits import LOG_BYTES
from scheduling.backends.entrances import Entrance, ssh_login, ssh_tunnel
from scheduling.backends.folders import Action
from scheduling.backends.log_text import as_chunk
from scheduling.backends.protocol import (
    BackendError,
    FilesReport,
    Finding,
    Launch,
    LaunchRefused,
    LogChunk,
    NodeReport,
    Notice,
    Observation,
    OutsideReport,
    RunRef,
    RunState,
    Severity,
)

from .confinement import Systemd
from .gpus import cuda_indices, read_roster, take_roll_call
from .job_folder import JobFolder
from .nodes import this_machine, virtual_cluster, with_memory_for_runs
from .nvml import Device, read_devices
from .orders import hand_over, signal_number, write_order
from .outside_work import outside_work, with_unknown_run
from .runs import report_on
from .supervisor.files import make_folder
from .supervisor.logs import read_bytes
from .supervisor.order import Order, UnixUser
from .supervisor.processes import ProcessTree
from .supervisor.run_folder import Outcome, RunFolder, StopRequest
from .tidying import for_each_run, remove_run, visit_job
from .unknown_runs import unknown_runs
from .users import user_for


@dataclass(frozen=True, kw_only=True)
class LocalBackend:
    # An absolute path, directly inside the portal's data folder.
    state_dir: Path
    isolated: bool
    # Tells its runs from those of other clusters on this machine.
    cluster_key: str = ""
    virtual_nodes: int = 0
    virtual_gpus: int = 0
    log_limit_bytes: int = LOG_BYTES
    systemd: Systemd = field(default_factory=Systemd)

    @property
    def jobs_dir(self) -> Path:
        """Isolated jobs and their owners must reach their files, but never enter the data folder."""
        if self.isolated:
            return self._data_dir.with_name(f"{self._data_dir.name}-jobs")
        return self.state_dir / "jobs"

    def check(self, *, governed: bool) -> Sequence[Finding]:
        try:
            with _as_backend_error():
                gpus = [gpu for node in self._hardware(self._devices(), [])[0] for gpu in node.gpus]
        except BackendError as error:
            return [Finding(Severity.PROBLEM, f"This machine's GPUs cannot be read: {error}")]
        models = ", ".join(sorted({gpu.model for gpu in gpus}))
        return [Finding(Severity.OK, f"Found {len(gpus)} × {models}."), self._on_confinement()]

    def observe(self, runs: Collection[RunRef], *, since: datetime | None = None) -> Observation:
        with _as_backend_error():
            folders = {run.key: self._run(run.key) for run in runs}
            reports = {key: report for key, folder in folders.items() if (report := report_on(folder))}
            try:
                nodes, outside = self._hardware(self._devices(), folders.values())
            except BackendError as error:
                # Runs are followed through their files, so only the GPUs are unknown.
                if not (last_known := read_roster(self._roster)):
                    raise
                nodes = [replace(this_machine(last_known), reachable=False, closed_because=str(error))]
                outside = []
            tree = ProcessTree()
            for unknown in unknown_runs(tree, self.cluster_key, self._runs_dir, folders):
                nodes, outside = with_unknown_run(nodes, outside, unknown, tree)
            if self._confines:
                nodes = [with_memory_for_runs(node) for node in nodes]
            return Observation(nodes, reports, outside)

    def start(self, launch: Launch) -> None:
        run = self._run(launch.run.key)
        with _as_backend_error():
            if run.beginning() is not None:
                return
            if not launch.ranks:
                raise LaunchRefused("The run was given no node.")
            self._create_state_dir()
            user = user_for(launch, isolated=self.isolated, data_owner_uid=self._data_dir.stat().st_uid)
            job_folder = JobFolder(self.jobs_dir / _checked(launch.run.job_key))
            devices = self._devices()
            order = self._order(launch, user, job_folder, devices)

            run.create()
            if failure := _missing_hardware(launch, self._hardware(devices, [])[0]):
                run.decide(failure)
                return
            self._create_jobs_dir()
            job_folder.create_for(user)
            hand_over(order, run, cluster_key=self.cluster_key)

    def stop(self, notice: Notice) -> None:
        run = self._run(notice.run.key)
        with _as_backend_error():
            if run.beginning() is None:
                self._create_state_dir()
                run.create()
                run.decide(Outcome(RunState.FAILED_TO_START, time.time(), error="Stopped before it started."))
            kill_at = notice.kill_at.timestamp()
            deadline = time.monotonic() + kill_at - time.time()
            run.request_stop(StopRequest(deadline, int(kill_at), signal_number(notice.signal)))

    def clean_up(self, run: RunRef) -> None:
        """A run leaves only its folder, which holds its log."""

    def read_log(
        self, run: RunRef, *, rank: int = 0, start: int | None = None, limit: int = 65536
    ) -> LogChunk:
        with _as_backend_error():
            offset, output = read_bytes(self._run(run.key).log_folder(rank), start, limit)
        return as_chunk(output, offset=offset, asked_start=start)

    def folder_of(self, run: RunRef) -> str:
        return str(self.jobs_dir / _checked(run.job_key))

    def attach_command(self, run: RunRef, *, rank: int, node: str) -> str:
        """A local run is no container: any shell on this machine is as much inside it as another."""
        return ""

    def entrance(self, run: RunRef, *, node: str, address: str, port: int, portal_host: str) -> Entrance:
        return Entrance(tunnel_command=ssh_tunnel(ssh_login(run, portal_host), "127.0.0.1", port))

    def remove_logs(self, runs: Sequence[RunRef]) -> Mapping[str, FilesReport]:
        return for_each_run(runs, lambda run: remove_run(self._run(run.key), self._job_folders(run)))

    def measure_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        return for_each_run(runs, lambda run: visit_job(Action.MEASURE, self._job_folders(run)))

    def delete_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        return for_each_run(runs, lambda run: visit_job(Action.DELETE, self._job_folders(run)))

    @property
    def _confines(self) -> bool:
        return self.isolated and os.geteuid() == 0 and not self.systemd.why_it_cannot_confine()

    def _on_confinement(self) -> Finding:
        unconfined = "Jobs are not confined, so one can take all of the memory or use another's GPU"
        if not self.isolated:
            return Finding(Severity.OK, f"{unconfined}: the portal is in shared mode.")
        if reason := self.systemd.why_it_cannot_confine():
            return Finding(Severity.WARNING, f"{unconfined}: {reason}.")
        return Finding(Severity.OK, "Each job is confined to its GPUs, its memory and its share of the CPUs.")

    def _order(self, launch: Launch, user: UnixUser, folder: JobFolder, devices: Sequence[Device]) -> Order:
        scope = None
        if self._confines:
            # CUDA counts only the GPUs that it can open.
            uuids = {uuid for rank in launch.ranks for uuid in rank.gpu_uuids}
            devices = [device for device in devices if device.uuid in uuids and device.healthy]
            scope = self.systemd.scope_for(launch, devices)
        return write_order(launch, user, folder, self.log_limit_bytes, cuda_indices(devices), scope)

    def _job_folders(self, run: RunRef) -> list[JobFolder]:
        """The job may have run before jobs were isolated."""
        places = {self.jobs_dir, replace(self, isolated=False).jobs_dir}
        return [JobFolder(place / _checked(run.job_key)) for place in places]

    @property
    def _data_dir(self) -> Path:
        return self.state_dir.parent

    @property
    def _runs_dir(self) -> Path:
        return self.state_dir / "runs"

    @property
    def _roster(self) -> Path:
        return self.state_dir / "gpus.json"

    def _run(self, key: str) -> RunFolder:
        return RunFolder(self._runs_dir / _checked(key))

    def _devices(self) -> list[Device]:
        if self.virtual_nodes:
            return []
        if devices := read_devices():
            return devices
        raise BackendError("NVIDIA's driver reports no GPU.")

    def _hardware(
        self, devices: Sequence[Device], runs: Collection[RunFolder]
    ) -> tuple[list[NodeReport], list[OutsideReport]]:
        if self.virtual_nodes:
            return virtual_cluster(self.virtual_nodes, self.virtual_gpus), []
        self._create_state_dir()
        outside = outside_work(devices, runs)
        holders = {uuid: f"{work.owner} ({work.name})" for uuid, work in outside.items()}
        gpus = take_roll_call(devices, self._roster)
        node = this_machine(
            [replace(gpu, outside_holder=holders.get(gpu.uuid, gpu.outside_holder)) for gpu in gpus]
        )
        return [node], [replace(work, nodes=[node.name]) for work in outside.values()]

    def _create_state_dir(self) -> None:
        """Only the data folder's owner, as whom the web server runs, can get in."""
        self.state_dir.mkdir(0o700, parents=True, exist_ok=True)
        if os.geteuid() == 0:
            owner = self._data_dir.stat()
            os.chown(self.state_dir, owner.st_uid, owner.st_gid, follow_symlinks=False)
        make_folder(self._runs_dir, 0o755)

    def _create_jobs_dir(self) -> None:
        mode = 0o711 if self.isolated else 0o700
        self.jobs_dir.mkdir(mode, exist_ok=True)
        if {self.jobs_dir.lstat().st_uid, self.jobs_dir.stat().st_uid} != {os.geteuid()}:
            raise BackendError(f"{self.jobs_dir} must belong to the user that the worker runs as.")
        self.jobs_dir.chmod(mode)


def _missing_hardware(launch: Launch, nodes: Sequence[NodeReport]) -> Outcome | None:
    working_gpus = {node.name: {gpu.uuid for gpu in node.gpus if gpu.healthy} for node in nodes}
    for rank in launch.ranks:
        if rank.node not in working_gpus:
            error = f"There is no node named {rank.node}."
        elif missing := set(rank.gpu_uuids) - working_gpus[rank.node]:
            error = f"{rank.node} has no working GPU {min(missing)}."
        else:
            continue
        return Outcome(RunState.FAILED_TO_START, time.time(), error=error, failed_node=rank.node)
    return None


def _checked(key: str) -> str:
    if not re.fullmatch(r"[A-Za-z0-9-]+", key):
        raise ValueError(f"A key is made of letters, digits and dashes, unlike {key!r}.")
    return key


@contextmanager
def _as_backend_error() -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise BackendError(f"The local backend failed: {error}") from error
