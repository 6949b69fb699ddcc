"""The backend protocol for Kubernetes."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path

from scheduling.backends.protocol import BackendError, Finding, Launch, LogChunk, Notice, Observation, RunRef


@dataclass(frozen=True, kw_only=True)
class KubernetesBackend:
    state_dir: Path
    install_id: str
    kubeconfig: str
    namespace: str
    node_selector: str = ""
    pod_template: str = ""
    jobs_dir: str = ""
    gpu_resource: str = "nvidia.com/gpu"
    switch_label: str = ""

    def check(self, *, governed: bool) -> Sequence[Finding]:
        return []

    def observe(self, runs: Collection[RunRef], *, since: datetime | None = None) -> Observation:
        raise BackendError("Kubernetes cannot be observed yet.")

    def start(self, launch: Launch) -> None:
        raise BackendError("Kubernetes cannot start runs yet.")

    def stop(self, notice: Notice) -> None:
        raise BackendError("Kubernetes cannot stop runs yet.")

    def clean_up(self, run: RunRef) -> None:
        pass

    def read_log(
        self, run: RunRef, *, rank: int = 0, start: int | None = None, limit: int = 65536
    ) -> LogChunk:
        return LogChunk("", 0, 0)

    def folder_of(self, run: RunRef) -> str:
        return ""

    def attach_command(self, run: RunRef, *, rank: int, node: str) -> str:
        return ""
