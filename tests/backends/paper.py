"""A whole backend in one module: GPUs on paper, whose runs end when they are told to."""

from dataclasses import dataclass

from scheduling.backends.kind import BackendKind, Fixed, Option
from scheduling.backends.protocol import (
    FilesReport,
    Finding,
    GpuReport,
    LogChunk,
    NodeReport,
    Observation,
    RunReport,
    RunState,
    Severity,
)

# An engine keeps its own state, since the portal connects anew for each call.
RUNS = {}


@dataclass
class PaperBackend:
    gpus: int

    def check(self, *, governed):
        return [Finding(Severity.OK, f"There are {self.gpus} GPUs on paper.")]

    def observe(self, runs, *, since=None):
        gpus = [GpuReport(index, f"PAPER-{index}", "Paper") for index in range(self.gpus)]
        reports = {run.key: RUNS[run.key] for run in runs if run.key in RUNS}
        return Observation([NodeReport("sheet", gpus, cpus=8, memory_mb=1024)], reports)

    def start(self, launch):
        RUNS.setdefault(launch.run.key, RunReport(RunState.RUNNING))

    def stop(self, notice):
        RUNS[notice.run.key] = RunReport(RunState.EXITED, exit_code=143, noticed=True)

    def clean_up(self, run):
        pass

    def read_log(self, run, *, rank=0, start=None, limit=65536):
        return LogChunk("", 0, 0)

    def folder_of(self, run):
        return ""

    def attach_command(self, run, *, rank, node):
        return ""

    def remove_logs(self, runs, *, image=""):
        return {run.key: FilesReport() for run in runs}

    measure_folders = delete_folders = remove_logs


KIND = BackendKind(
    name="paper",
    label="Paper",
    one_cluster="a sheet of paper",
    connect=lambda site, options: PaperBackend(**options),
    options=[Option("gpus", required=True, bounds=(1, 8), refusal="A sheet has 1 to 8.", fixed=Fixed.ALWAYS)],
    portal_picks_gpus=True,
)
