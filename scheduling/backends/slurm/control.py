"""Releasing, signalling and requeueing single jobs."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime

from scheduling.backends.protocol import Launch, LaunchPutOff, LaunchRefused, Notice, RunRef
from scheduling.backends.stamps import Stamp

from .commands import CommandFailed, Commands
from .marks import PAUSES, Mark
from .reading.records import HOLDING, PENDING, plain_state
from .sbatch_jobs.intake import BATCH_ONLY
from .sbatch_jobs.pausing import pause_dependents
from .sbatch_jobs.wrapper import LOOK_AT_MARK
from .submitting import job_name

# The highest that is not one of Slurm's special values. priority/basic counts down from 0xFFFF0000.
FIRST_IN_LINE = 0xFFFF_FFFD
# One that is COMPLETING is on its way out, and no order hastens that.
STOPPABLE = frozenset(HOLDING) - {"COMPLETING"}
# No field here is an owner's text, which could hold the separator.
_FIELDS = (
    "JobID:|,State:|,StartTime:|,RestartCnt:|,Requeue:|,BatchFlag:|,SubmitTime:|,UserName:|,admin_comment:"
)


@dataclass(frozen=True)
class Handle:
    """A job as it stands now. Asking for one job is far cheaper than reading the whole queue."""

    id: str
    run_name: str
    state: str
    restarts: int
    is_requeueable: bool
    mark: Mark
    stamp: Stamp

    def is_for(self, run: RunRef) -> bool:
        """Whether it is still in that run, and has not been requeued since."""
        was_released_for = (self.mark.run_key, self.mark.restarts) == (run.key, self.restarts)
        return was_released_for or self.run_name == run.engine_run


def find(commands: Commands, run: RunRef) -> list[Handle]:
    """Oldest first. Only a repeated sbatch makes more than one."""
    if run.submission_id:
        with_its_id = find_submission(commands, run.submission_id)
        return [job for job in with_its_id if job.stamp.fits(run.submission_stamp)]
    return _find(commands, f"--name={job_name(run.key)}", f"--user={run.unix_account}")


def find_submission(commands: Commands, submission_id: str) -> list[Handle]:
    return [replace(job, id=submission_id) for job in _find(commands, f"--jobs={submission_id}")]


def _find(commands: Commands, *which: str) -> list[Handle]:
    try:
        lines = commands.text("squeue", "--noheader", "--all", "--states=all", f"--Format={_FIELDS}", *which)
    except CommandFailed as failure:
        if "Invalid job id" in str(failure):
            return []
        raise
    rows = sorted((line.split("|", 8) for line in lines.splitlines()), key=lambda row: int(row[0]))
    return [
        Handle(
            id,
            f"{id}@{start}",
            plain_state(state),
            int(restarts),
            requeue == "1" and batch != "0",  # BatchFlag counts the launches that failed
            Mark.parse(mark),
            Stamp(int(submitted), restarts != "0", owner),
        )
        for id, state, start, restarts, requeue, batch, submitted, owner, mark in rows
    ]


def release(commands: Commands, job: Handle, launch: Launch, partition: str = "") -> None:
    has_run_already = job.mark.run_key == launch.run.key and not job.is_for(launch.run)
    if job.state != PENDING or has_run_already:
        return
    nodes = [rank.node for rank in launch.ranks]
    if _awaits_registration(commands, nodes):
        return  # it stays held, so its start is repeated
    try:
        commands.text(
            *("scontrol", "update", f"JobId={job.id}", f"ReqNodeList={','.join(nodes)}"),
            f"NumNodes={len(nodes)}-{len(nodes)}",
            *([f"Partition={partition}"] if launch.has_other_queues else []),
            f"AdminComment={job.mark.for_run(launch.run.key, job.restarts)}",
        )
    except CommandFailed as failure:
        if "no longer pending" in str(failure):
            return
        # While slurmdbd is slow. After a crash, Slurm 22.05 can leave a job so for good.
        if "DB index" in str(failure):
            raise LaunchPutOff("Its database index is being set") from failure
        if re.search("node|denied", str(failure), re.IGNORECASE):
            raise LaunchRefused(f"Slurm would not put it on {', '.join(nodes)}. {failure}") from failure
        raise
    commands.text("scontrol", "release", job.id)
    # Or it would wait behind any job without GPUs that does not fit yet.
    with suppress(CommandFailed):  # it may have started already
        commands.text("scontrol", "update", f"JobId={job.id}", f"Priority={FIRST_IN_LINE}")


def _awaits_registration(commands: Commands, nodes: Sequence[str]) -> bool:
    """For a few seconds after its restart, Slurm 23.11 would start a job there without its GPUs."""
    try:
        shown = commands.text("scontrol", "--oneliner", "show", "node", ",".join(nodes))
    except CommandFailed:
        return False  # the release says what is wrong
    states = re.findall(r" State=(\S+) .* SlurmdStartTime=(?:None|0) ", shown)
    return any(not re.search("DOWN|DRAIN|POWER|NOT_RESPONDING", state) for state in states)


def stop_submission(commands: Commands, job: Handle, notice: Notice) -> None:
    """Requeueing is a notice too: Slurm sends SIGTERM, and SIGKILL after its KillWait."""
    has_grace = datetime.now(UTC) < notice.kill_at
    if job.state == PENDING:
        commands.text("scontrol", "uhold", job.id)
    elif job.state not in STOPPABLE:
        return
    elif has_grace and job.mark.is_wrapped:
        mark = job.mark.with_notice(notice, job.restarts)
        commands.text("scontrol", "update", f"JobId={job.id}", f"AdminComment={mark}")
        _signal(commands, job.id, BATCH_ONLY + LOOK_AT_MARK)
    elif has_grace and notice.signal:
        commands.text("scontrol", "update", f"JobId={job.id}", f"AdminComment={job.mark.with_note(PAUSES)}")
        pause_dependents(commands, job.id)
        _signal(commands, job.id, notice.signal)
    else:
        take_off_nodes(commands, job)


def take_off_nodes(commands: Commands, job: Handle) -> None:
    if job.is_requeueable:
        commands.text("scontrol", "requeuehold", "Incomplete", job.id)  # unless it has just ended
    else:
        cancel(commands, [job.id])


def cancel(commands: Commands, ids: Sequence[str]) -> None:
    if ids:
        commands.text("scancel", "--quiet", *ids)


def _signal(commands: Commands, job_id: str, signal: str) -> None:
    """To the same processes as Slurm's own --signal: the batch shell with B:, or else the srun tasks."""
    name = signal.removeprefix(BATCH_ONLY)
    receivers = ["--batch"] if name != signal else []
    if signal == "SIGTERM" and not _has_tasks(commands, job_id):
        receivers = ["--full"]  # with tasks, this would kill them at once
    commands.text("scancel", "--quiet", f"--signal={name}", *receivers, job_id)


def _has_tasks(commands: Commands, job_id: str) -> bool:
    steps = commands.text("squeue", "--noheader", "--steps", f"--jobs={job_id}", "--format=%i").split()
    return any(step.rpartition(".")[2].isdecimal() for step in steps)
