"""The backend protocol for one Slurm partition. Only reading/queue.py keeps anything between calls.

Every job waits in Slurm held, whoever submitted it, and starts only when the portal names its nodes and
releases it. So an sbatch that was repeated, or heard too late, can never start a run twice.
"""

import logging
from collections import defaultdict
from collections.abc import Collection, Iterable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime, timedelta
from shlex import join

from scheduling.backends.engine_limits import Claim, Limit
from scheduling.backends.engine_side import Move, Refit
from scheduling.backends.entrances import Entrance, ssh_login, ssh_tunnel
from scheduling.backends.folders import Action
from scheduling.backends.protocol import (
    BackendError,
    FilesReport,
    Finding,
    Launch,
    LaunchRefused,
    LogChunk,
    Notice,
    Observation,
    RunRef,
    RunState,
    Severity,
)
from scheduling.backends.rank import KILLED, stop_order
from scheduling.backends.submissions import Submission

from . import control, forgetting, tidying
from .checks import check_connection
from .commands import CommandFailed, Commands, owner_named
from .fail_open import DEFAULT_SILENCE_MINUTES, FAIL_OPEN, SlurmSwitch
from .marks import PAUSES, with_refusal
from .reading.every_limit import read_every_limit
from .reading.observing import NODE_RETRY, Look
from .reading.records import HOLDING, PENDING
from .reading.reports import ended_well, with_results
from .run_files import Results, RunFiles, job_folder, read_results
from .sbatch_jobs.pausing import resume_dependents
from .sbatch_jobs.wrapper import with_wrapper_result
from .some_accounts import gate, moving
from .some_accounts.checks import check_accounts
from .some_accounts.sides import with_sides
from .submitting import submit_held

logger = logging.getLogger(__name__)

DEFAULT_JOBS_DIR = "~/.gpuportal/jobs"
# A rank kills its own job on time. Slurm is asked to only if that has not happened.
OVERDUE = timedelta(seconds=3)
MOST_OWNERS_AT_ONCE = 32


@dataclass(frozen=True, kw_only=True)
class SlurmBackend:
    partition: str
    slurm_conf: str
    bin_dir: str = ""
    login_host: str = ""
    # Acted on by scheduling/services/associations.py.
    write_associations: bool = False
    # On a file system that the nodes share. `~` is the owner's home, and `{user}` their Unix account.
    jobs_dir: str = DEFAULT_JOBS_DIR
    # Those that are governed, with commas between them. Empty for all.
    accounts: str = ""
    when_silent: str = FAIL_OPEN
    silence_minutes: int = DEFAULT_SILENCE_MINUTES

    def check(self, *, governed: bool) -> Sequence[Finding]:
        findings = check_connection(self._commands, self.partition, self.jobs_dir, governed=governed)
        if governed and self.accounts:
            findings += check_accounts(self._commands, self.partition, gate.account_names(self.accounts))
        if governed and all(finding.severity != Severity.PROBLEM for finding in findings):
            findings.append(self.fail_open_switch().check())
        return findings

    def fail_open_switch(self) -> SlurmSwitch:
        fails_open = self.when_silent == FAIL_OPEN
        return SlurmSwitch(self._commands, self.partition, fails_open, 60 * self.silence_minutes)

    def observe(self, runs: Collection[RunRef], *, since: datetime | None = None) -> Observation:
        look = Look(self._commands, self.partition, runs, since)
        observation = look.observation()
        observation = with_sides(observation, look, self.partition, gate.account_names(self.accounts), runs)
        reports = dict(observation.runs)
        exited = [run for run in runs if run.key in reports and reports[run.key].state == RunState.EXITED]
        own = {run: 0 for run in exited if not run.submission_id}
        marks = {run: look.mark_of(run) for run in exited if run.submission_id}
        wrapped = {run: mark.restarts for run, mark in marks.items() if mark and mark.is_wrapped}

        doubted = look.doubted(reports)
        results = self._results_of(own | wrapped | doubted)
        for run in doubted:
            if end := forgetting.unrecorded_end(run, reports.get(run.key), results[run.key]):
                reports[run.key] = end
        reports |= {run.key: with_results(reports[run.key], *results[run.key]) for run in own}
        for run in wrapped:
            by_node, _ = results[run.key]
            reports[run.key] = with_wrapper_result(reports[run.key], next(iter(by_node.values()), None))
        for key, report in reports.items():
            if report.state in (RunState.EXITED, RunState.LOST) and not ended_well(report, results.get(key)):
                reports[key] = look.with_outage(report)
        return replace(observation, runs=reports)

    def start(self, launch: Launch) -> None:
        run = launch.run
        if not run.submission_id:
            files = self._files(run)
            if not control.find(self._commands, run):
                submit_held(launch, files, self.partition)
            else:
                forgetting.refuse_second_start(self._commands, files)
        jobs = control.find(self._commands, run)
        if not jobs and run.submission_id:
            raise LaunchRefused(f"Slurm no longer has the job {run.submission_id}.")
        if not jobs:
            forgetting.refuse_second_start(self._commands, files)
        else:
            control.cancel(self._commands, [duplicate.id for duplicate in jobs[1:]])
            if run.submission_id and jobs[0].mark.is_wrapped and jobs[0].state == PENDING:
                self._leave_saved_url(launch, jobs[0].restarts)
            if launch.leeway:
                moving.put_run_first(self._commands, jobs[0], run.key, launch.leeway)
            else:
                control.release(self._commands, jobs[0], launch, self.partition)

    def stop(self, notice: Notice) -> None:
        if notice.run.submission_id:
            for job in control.find(self._commands, notice.run):
                if job.is_for(notice.run) and not self._has_finished_unheard(job, notice):
                    control.stop_submission(self._commands, job, notice)
        else:
            self._stop_own(notice)

    def clean_up(self, run: RunRef) -> None:
        if run.submission_id:
            jobs = control.find(self._commands, run)
            for job in jobs:
                if job.run_name == run.engine_run and job.state in control.STOPPABLE:  # it forgot the end
                    control.take_off_nodes(self._commands, job)
            if all(PAUSES in job.mark.notes for job in jobs):
                resume_dependents(self._commands, run.submission_id)
            return
        # An sbatch that timed out may have left a held job behind, and a crash a running one.
        with suppress(LaunchRefused):
            files = self._files(run)
            self._cancel(run, [PENDING, *control.STOPPABLE])
            with suppress(CommandFailed):  # the portal may not act as its owner, so it wrote none
                files.close()

    def read_log(
        self, run: RunRef, *, rank: int = 0, start: int | None = None, limit: int = 65536
    ) -> LogChunk:
        try:
            return self._files(run).read_log(rank, start, limit)
        except LaunchRefused as refusal:
            raise BackendError(str(refusal)) from refusal

    def folder_of(self, run: RunRef) -> str:
        return job_folder(self.jobs_dir, run)

    def attach_command(self, run: RunRef, *, rank: int, node: str) -> str:
        job_id = run.engine_run.partition("@")[0]
        options = [f"--jobid={job_id}", f"--nodelist={node}", "--nodes=1", "--ntasks=1", "--overlap", "--pty"]
        return join(["srun", *options, "bash"]) if job_id else ""

    def entrance(self, run: RunRef, *, node: str, address: str, port: int, portal_host: str) -> Entrance:
        """Slurm starts a step in a job only for that job's owner."""
        login = ssh_login(run, self.login_host or portal_host)
        # The node need not have the caller's folder, and the job has variables of its own.
        options = [f"--jobid={run.engine_run.partition('@')[0]}", "--overlap", "--whole"]
        options += ["--ntasks=1", "--chdir=/", "--export=TERM", "--pty"]
        shell = join(["srun", *options, "/bin/sh", f"{self._files(run).folder}/rank-0/enter"])
        return Entrance(shell, join(["ssh", "-t", login, shell]), ssh_tunnel(login, address, port))

    def remove_logs(self, runs: Sequence[RunRef]) -> Mapping[str, FilesReport]:
        return tidying.remove_logs(self._commands, self.jobs_dir, runs)

    def measure_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        return tidying.visit_jobs(self._commands, self.jobs_dir, runs, Action.MEASURE)

    def delete_folders(self, runs: Sequence[RunRef], *, image: str = "") -> Mapping[str, FilesReport]:
        return tidying.visit_jobs(self._commands, self.jobs_dir, runs, Action.DELETE)

    def every_limit(self, asked: Iterable[Claim]) -> Mapping[Claim, Sequence[Limit]]:
        return read_every_limit(self._commands, self.partition, asked)

    # The Gatekeeper protocol

    def hold(self, ids: Collection[str]) -> None:
        self._commands.text("scontrol", "uhold", ",".join(ids))

    def let_go(self, ids: Collection[str]) -> None:
        self._commands.text("scontrol", "release", ",".join(ids))

    def show_refusals(self, reasons: Mapping[Submission, str]) -> None:
        # An array's tasks are alike, and updating one that waits would split it off.
        by_job = {
            each.id if each.is_running else each.id.partition("_")[0]: (each, reason)
            for each, reason in reasons.items()
        }
        for job_id, (submission, reason) in by_job.items():
            comment = with_refusal(submission.comment, reason)
            with suppress(CommandFailed):  # it has just left the queue, or will be tried again
                self._commands.text("scontrol", "update", f"JobId={job_id}", f"Comment={comment}")
                if reason and submission.is_interactive:
                    control.cancel(self._commands, [job_id])  # or its terminal would wait for ever

    def note_hold(self, submission_id: str, *, on_hold: bool) -> None:
        for job in control.find_submission(self._commands, submission_id):
            self._commands.text(
                "scontrol", "update", f"JobId={job.id}", f"AdminComment={job.mark.with_hold(on_hold)}"
            )

    def requeue(self, submission_id: str) -> None:
        if any(job.state == "CANCELLED" for job in control.find_submission(self._commands, submission_id)):
            return  # by its owner, while it was leaving
        try:
            self._commands.text("scontrol", "requeuehold", submission_id)
        except CommandFailed as failure:
            if "Invalid job id" not in str(failure) and "pending" not in str(failure):
                raise

    def withdraw(self, ids: Collection[str]) -> None:
        control.cancel(self._commands, list(ids))

    # The Sharer protocol

    def set_gate(self) -> None:
        gate.set_gate(self._commands, self.partition, gate.account_names(self.accounts))

    def move(self, moves: Sequence[Move]) -> None:
        moving.move(self._commands, moves)

    def refit(self, refit: Refit) -> None:
        changes = f"TimeLimit={refit.time_limit}", f"AdminComment={refit.mark}"
        self._commands.text("scontrol", "update", f"JobId={refit.address}", *changes)

    def put_first(self, submission_id: str) -> None:
        moving.put_first(self._commands, submission_id)

    def take_out_of_line(self, submission_id: str) -> None:
        moving.take_out_of_line(self._commands, control.find_submission(self._commands, submission_id))

    def take_back(self, run: RunRef) -> None:
        with suppress(LaunchRefused):  # its owner has no Unix account, so nothing was submitted
            if not run.submission_id:
                owner_named(run.unix_account)
            # The hold comes first, since a cancel would also end a job that has started this moment.
            moving.take_out_of_line(self._commands, control.find(self._commands, run))
            if not run.submission_id and all(
                job.state not in HOLDING for job in control.find(self._commands, run)
            ):
                self.clean_up(run)

    @property
    def _commands(self) -> Commands:
        return Commands(self.slurm_conf, self.bin_dir)

    def _files(self, run: RunRef, restarts: int = 0) -> RunFiles:
        return RunFiles(self._commands, self.jobs_dir, owner_named(run.unix_account), run, restarts)

    def _leave_saved_url(self, launch: Launch, restarts: int) -> None:
        """Someone outside the sudo rule, or with a full home, runs without one."""
        try:
            if url := launch.environment.get("GPUPORTAL_SAVED_URL"):
                self._files(launch.run, restarts).leave_saved_url(url)
        except (BackendError, LaunchRefused) as error:
            logger.info("The job %s cannot report its saves: %s", launch.run.submission_id, error)

    def _has_finished_unheard(self, job: control.Handle, notice: Notice) -> bool:
        """Whether its script ended while the controller was down, so that a requeue would run it again.

        A job can write its own result, so that is believed only for a while.
        """
        is_overdue = notice.kill_at <= datetime.now(UTC) < notice.kill_at + NODE_RETRY
        if not (is_overdue and job.mark.is_wrapped and job.state == "RUNNING"):
            return False
        by_node, _ = self._results_of({notice.run: job.restarts})[notice.run.key]
        result = next(iter(by_node.values()), None)
        return bool(result and result.exit_code != KILLED and (result.done or not result.noticed))

    def _stop_own(self, notice: Notice) -> None:
        try:
            files = self._files(notice.run)
        except LaunchRefused:
            return  # nothing can have been submitted
        is_overdue = datetime.now(UTC) >= notice.kill_at + OVERDUE
        self._cancel(notice.run, [PENDING, *control.STOPPABLE] if is_overdue else [PENDING])
        try:
            files.order_stop(stop_order(notice), needs_done_file=notice.needs_done_file)
        except BackendError:
            if not is_overdue:
                raise

    def _cancel(self, run: RunRef, states: Collection[str]) -> None:
        control.cancel(
            self._commands, [job.id for job in control.find(self._commands, run) if job.state in states]
        )

    def _results_of(self, restarts: Mapping[RunRef, int]) -> dict[str, Results]:
        """Only an owner can read their runs' results, and one whose home hangs must not hold up the rest."""

        def of_one_owner(runs: Sequence[RunRef]) -> dict[str, Results]:
            try:
                return read_results([self._files(run, restarts[run]) for run in runs])
            except (BackendError, LaunchRefused) as error:
                # One owner's broken folder must not hide the whole cluster. Slurm's own record will do.
                logger.warning("Cannot read the results of %s: %s", runs[0].unix_account, error)
                return {}

        by_owner = defaultdict(list)
        for run in restarts:
            by_owner[run.unix_account].append(run)
        results: dict[str, Results] = {run.key: ({}, "") for run in restarts}
        with ThreadPoolExecutor(max_workers=MOST_OWNERS_AT_ONCE) as threads:
            for found in threads.map(of_one_owner, by_owner.values()):
                results |= found
        return results
