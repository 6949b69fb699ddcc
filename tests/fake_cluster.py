"""A backend whose runs are records, so that a test can play hours in an instant."""

from dataclasses import replace

from gpuportal.core import clock
from scheduling.backends.entrances import Entrance
from scheduling.backends.log_text import as_chunk
from scheduling.backends.protocol import (
    BackendError,
    FilesReport,
    Finding,
    GpuReport,
    LaunchRefused,
    NodeReport,
    Observation,
    OutsideReport,
    RunReport,
    RunState,
    Severity,
)
from scheduling.backends.submissions import Submission

KILLED = 137

POD_TOKEN = "s3cr3t-pod-token"


def node(name, gpus=8, **details):
    reports = [GpuReport(index, f"GPU-{name}-{index}", "Test GPU") for index in range(gpus)]
    return NodeReport(name, reports, **{"cpus": 64, "memory_mb": 512 * 1024} | details)


def outside_work(job_id, *, owner="carol", account="", gpus=1, **details):
    details = {"started_at": clock.now()} | details
    return OutsideReport(job_id, f"job {job_id}", owner, account, gpus, ["n1"], **details)


def submission(job_id, **details):
    usual = {"name": "train", "unix_account": "carol", "account": "", "submitted_at": clock.now(), "gpus": 1}
    return Submission(job_id, **usual | details)


class FakeCluster:
    def __init__(self):
        self.nodes = {"n1": node("n1"), "n2": node("n2")}
        self.launches = {}
        self.reports = {}
        self.notices = {}
        self.cleaned_up = []
        self.outside = []
        self.intake = None
        self.held, self.requeued, self.withdrawn, self.refusals = [], [], [], {}
        self.noted_holds, self.let_gone = {}, []
        self.log = ""
        # Bytes in the folders of jobs, by their keys. And the keys of runs whose logs are removed.
        self.folders, self.removed_logs = {}, []
        self.is_down = False
        self.refusal = None
        self.broken_nodes = set()

    # The backend protocol

    def check(self, *, governed):
        return (
            [Finding(Severity.PROBLEM, "No answer.")]
            if self.is_down
            else [Finding(Severity.OK, "It answers.")]
        )

    def observe(self, runs, *, since=None):
        self._answer()
        for key, notice in self.notices.items():
            is_on_silent_node = (
                key in self.launches and not self.nodes[self.launches[key].ranks[0].node].reachable
            )
            if (
                self.reports[key].state == RunState.RUNNING
                and notice.kill_at <= clock.now()
                and not is_on_silent_node
            ):
                self.reports[key] = RunReport(
                    RunState.EXITED, notice.kill_at, KILLED, noticed=True, saved=False
                )
        reports = {run.key: self.reports[run.key] for run in runs if run.key in self.reports}
        return Observation(list(self.nodes.values()), reports, self.outside, self.intake)

    def start(self, launch):
        self._answer()
        if self.refusal:
            raise LaunchRefused(self.refusal)
        if launch.run.key in self.reports:
            return
        self.launches[launch.run.key] = launch
        broken = [rank.node for rank in launch.ranks if rank.node in self.broken_nodes]
        self.reports[launch.run.key] = (
            RunReport(
                RunState.FAILED_TO_START, clock.now(), error="No such directory.", failed_node=broken[0]
            )
            if broken
            else RunReport(RunState.RUNNING)
        )

    def stop(self, notice):
        self._answer()
        self.reports.setdefault(notice.run.key, RunReport(RunState.FAILED_TO_START, clock.now()))
        first = self.notices.setdefault(notice.run.key, notice)
        self.notices[notice.run.key] = replace(first, kill_at=min(first.kill_at, notice.kill_at))

    def clean_up(self, run):
        self._answer()
        self.cleaned_up.append(run.key)

    def folder_of(self, run):
        return f"/jobs/{run.job_key}"

    def attach_command(self, run, *, rank, node):
        return f"attach {run.key} {node}"

    def entrance(self, run, *, node, address, port, portal_host):
        return Entrance(f"enter {run.key}", tunnel_command=f"tunnel {node} {port}", needs_kubeconfig=True)

    def issue_kubeconfig(self, run):
        self._answer()
        cluster = {"server": "https://cluster.test"}
        return {"clusters": [{"cluster": cluster}], "users": [{"user": {"token": POD_TOKEN}}]}

    def read_log(self, run, *, rank=0, start=None, limit=65536):
        self._answer()
        return as_chunk(self.log.encode()[start or 0 :], offset=start or 0, asked_start=start)

    def remove_logs(self, runs):
        self._answer()
        self.removed_logs += [run.key for run in runs]
        return {run.key: FilesReport() for run in runs}

    def measure_folders(self, runs, *, image=""):
        self._answer()
        return {run.key: FilesReport(self.folders.get(run.job_key, 0)) for run in runs}

    def delete_folders(self, runs, *, image=""):
        self._answer()
        for run in runs:
            self.folders.pop(run.job_key, None)
        return {run.key: FilesReport() for run in runs}

    def every_limit(self, asked):
        return {}

    # The gatekeeper protocol

    def hold(self, ids):
        self.held += ids

    def let_go(self, ids):
        self.let_gone += ids

    def show_refusals(self, reasons):
        self.refusals |= {submission.id: reason for submission, reason in reasons.items()}

    def note_hold(self, submission_id, *, on_hold):
        self.noted_holds[submission_id] = on_hold

    def requeue(self, submission_id):
        self.requeued.append(submission_id)

    def withdraw(self, ids):
        self.withdrawn += ids

    # Of the sharer protocol

    def take_back(self, run):
        if run.key in self.reports and self.reports[run.key].state == RunState.STARTING:
            del self.reports[run.key]

    # What a test makes happen

    def exit(self, job, code=0, **details):
        """Unless told otherwise, a job that has had its notice has saved on it."""
        key = job.runs.latest("number").key
        noticed = key in self.notices
        details = {"noticed": noticed, "felt_signal": noticed, "saved": noticed} | details
        self.reports[key] = RunReport(RunState.EXITED, clock.now(), code, **details)

    def save(self, job):
        self.reports[job.runs.latest("number").key] = RunReport(RunState.RUNNING, saved=True)

    def lose(self, job):
        self.reports[job.runs.latest("number").key] = RunReport(
            RunState.LOST, clock.now(), error="It restarted."
        )

    def change_node(self, name, **changes):
        self.nodes[name] = replace(self.nodes[name], **changes)

    def change_gpus(self, name, indices, **changes):
        gpus = [replace(gpu, **changes) if gpu.index in indices else gpu for gpu in self.nodes[name].gpus]
        self.change_node(name, gpus=gpus)

    def _answer(self):
        if self.is_down:
            raise BackendError("No answer.")
