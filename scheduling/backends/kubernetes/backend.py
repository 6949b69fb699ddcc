"""The backend protocol for Kubernetes. A run is a headless Service and one bare Pod for each rank."""

import shlex
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from scheduling.backends.entrances import Entrance
from scheduling.backends.folders import Action
from scheduling.backends.protocol import FilesReport, Finding, Launch, LogChunk, Notice, Observation, RunRef

from . import checks, exporters, logs, names, sessions, tidying
from .api import Json
from .options import Options
from .reading import observing
from .runs import starting, stopping
from .state import StateFolder


@dataclass(frozen=True, kw_only=True)
class KubernetesBackend(Options):
    def check(self, *, governed: bool) -> Sequence[Finding]:
        return checks.check(self, governed=governed)

    def observe(self, runs: Collection[RunRef], *, since: datetime | None = None) -> Observation:
        """It also lets a given run begin once all of its ranks are up, and stops them if one is lost."""
        return observing.observe(self, runs, since)

    def start(self, launch: Launch) -> None:
        starting.start(self, launch)

    def stop(self, notice: Notice) -> None:
        stopping.stop(self, notice)

    def clean_up(self, run: RunRef) -> None:
        stopping.clean_up(self, run)

    def read_log(
        self, run: RunRef, *, rank: int = 0, start: int | None = None, limit: int = 65536
    ) -> LogChunk:
        return logs.read_log(self, run, rank, start, limit)

    def remove_logs(self, runs: Sequence[RunRef]) -> Mapping[str, FilesReport]:
        return {run.key: StateFolder(self).remove_run(run.key) for run in runs}

    def measure_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        return tidying.visit_jobs(self, runs, Action.MEASURE, image)

    def delete_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        return tidying.visit_jobs(self, runs, Action.DELETE, image)

    def find_exporters(self, namespace: str, *, budget_s: float) -> Callable[[str], Iterator[bytes]]:
        return exporters.Exporters(self, namespace, budget_s).answer_of

    def folder_of(self, run: RunRef) -> str:
        return str(names.job_folder(self.jobs_dir, run.job_key)) if self.jobs_dir else ""

    def entrance(self, run: RunRef, *, node: str, address: str, port: int, portal_host: str) -> Entrance:
        return sessions.entrance(self, run, port)

    def issue_kubeconfig(self, run: RunRef) -> Json:
        return sessions.kubeconfig(self, run)

    def attach_command(self, run: RunRef, *, rank: int, node: str) -> str:
        pod = names.pod_name(run.key, rank)
        return shlex.join(
            ["kubectl", "exec", "-it", "-n", self.namespace, pod, "-c", names.CONTAINER, "--", "sh"]
        )
