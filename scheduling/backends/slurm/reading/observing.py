"""One look at Slurm, in a fixed number of calls: which record is which run, and what else is there."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from functools import cached_property

from scheduling.backends.protocol import BackendError, Observation, OutsideReport, RunRef, RunReport, RunState
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.config import Config
from scheduling.backends.slurm.marks import Mark
from scheduling.backends.slurm.sbatch_jobs.needs import wants_gpus
from scheduling.backends.slurm.submitting import job_name
from scheduling.backends.submissions import Intake, Recall

from . import fields
from .nodes import less_outside_work, list_nodes, read_nodes, use_of
from .outages import Outages
from .queue import current_queue
from .records import PENDING, Record, read_history
from .reports import report_of
from .reservations import Reservations

logger = logging.getLogger(__name__)

# For clocks that differ, and for records that reach the history late.
MARGIN = timedelta(seconds=60)
# How long a run's end waits for the history, as while slurmdbd restarts. Less than MARGIN.
HISTORY_LAG = timedelta(seconds=30)
# In a shorter gap between two looks, no job can both start and be requeued unseen.
SHORT_GAP = timedelta(seconds=10)
# A node that could not tell the controller of a job's end tries again within this time.
NODE_RETRY = timedelta(seconds=30)
# For the end of an srun step it waits a minute, and has the job until it is heard.
STEP_RETRY = timedelta(seconds=75)
# No node restarts this quickly.
QUICKEST_BOOT = timedelta(seconds=20)
FORGOTTEN = "Slurm's controller lost track of it, as after a crash."
RECOVERING = "Slurm's controller has just restarted, and waits to hear from its nodes."


class Look:
    def __init__(
        self, commands: Commands, partition: str, runs: Collection[RunRef], since: datetime | None
    ) -> None:
        self._commands, self._partition, self._runs = commands, partition, runs
        self._now = datetime.now(UTC)
        self._since = since or self._now
        self.config = Config.read(commands)
        listed = list_nodes(commands, self.config, partition)
        self._nodes = read_nodes(commands, self.config, partition, listed)
        self._node_names = {node.name for node in self._nodes}
        self.queue = queue = current_queue(
            commands, partition, self.config, self._nodes, use_of(listed), runs
        )
        self._reservations = Reservations.read(commands)
        self.submitted = queue.submitted(runs, self._reservations.confining)
        self._limits = queue.limits
        self._marked, self._by_id, self._by_run_name = queue.marked, queue.by_id, queue.by_run_name
        self._past_marks: dict[str, Mark] = {}
        self._awaited_keys: set[str] = set()
        self._booted_at = fields.moment(self.config.values.get("BOOT_TIME", "")) or fields.EPOCH
        self.reservation_names = self._reservations.names

    def mark_of(self, run: RunRef) -> Mark | None:
        """The mark that the portal wrote for a run of the observation, if it wrote one."""
        return self._marked[run.key].mark if run.key in self._marked else self._past_marks.get(run.key)

    def doubted(self, reports: Mapping[str, RunReport]) -> dict[RunRef, int]:
        """Runs whose ends the controller may have forgotten, each with its job's count of restarts."""
        # Once after each start of the controller, when the nodes have told it what they could.
        is_settled = self._since < self._booted_at + NODE_RETRY <= self._now
        found = {}
        for run in self._runs:
            report, holder = reports.get(run.key), self._by_id.get(run.submission_id)
            if report and report.state == RunState.RUNNING:
                # Of one that is COMPLETING, the controller has the end, and only waits for a node.
                record = self._current_record(run)
                is_accounted_for = run.key in self._awaited_keys or (record and record.state == "COMPLETING")
                is_doubted = is_settled and run.decided_at <= self._booted_at and not is_accounted_for
            elif report:
                is_doubted = report.error == FORGOTTEN
            else:
                is_doubted = run.decided_at <= self._booted_at
            job = self._job_of(run)
            # The folder goes with the id, so another job that has run under it has written there.
            if is_doubted and not (holder and not job and (holder.started_at or holder.restarts)):
                found[run] = job.restarts if job else 0
        return found

    def with_outage(self, report: RunReport) -> RunReport:
        """For a run that has ended since the last look."""
        return self._outages.applied_to(report, has_just_left=self._now - self._since < QUICKEST_BOOT)

    @cached_property
    def _outages(self) -> Outages:
        """Read after the queue, since a node may have come back between the two, and its jobs ended."""
        return Outages.read(list_nodes(self._commands, self.config, self._partition), self.config)

    def observation(self) -> Observation:
        runs = self._runs
        records = {run.key: record for run in runs if (record := self._current_record(run))}
        moved_on = [
            run
            for run in runs
            if run.key not in records
            and (run.engine_run or run.key in self._marked or self._lost_its_id(run))
        ]
        unseen = [run for run in runs if run.key not in records and self._now - run.decided_at > SHORT_GAP]
        history = self._history([*moved_on, *unseen])
        self._past_marks = {record.mark.run_key: record.mark for record in history}
        records |= {
            run.key: record
            for run in runs
            if run.key not in records and (record := self._past_record(run, history))
        }

        # A job that is still held has not been given to Slurm's scheduler, so its start must be repeated.
        # With BadConstraints it has been, and Slurm has held it again.
        reports = {
            key: self._report_of(record)
            for key, record in records.items()
            if not (record.state == PENDING and record.is_held)
            or record.reason == "BadConstraints"
            or (record.reason == "JobHeldAdmin" and record.name == job_name(key))
        }
        reports |= {run.key: self._forgotten(run) for run in moved_on if run.key not in records}
        for run in runs:
            if run.key in reports and (job := self._job_of(run)) and job.state == "COMPLETING":
                # Requeued, but its processes are not yet gone.
                reports[run.key] = replace(reports[run.key], state=RunState.RUNNING)

        awaited = self._awaited(reports)
        self._awaited_keys = set(awaited)
        reports |= awaited
        nodes = [
            replace(node, closed_because=node.closed_because or RECOVERING) if awaited else node
            for node in self._nodes
        ]

        ours = {record.run_name for record in records.values()} | {run.engine_run for run in runs}
        dying = {run.submission_id for run in runs if self._job_of(run)}
        others = {
            record.run_name: record
            for record in [*history, *self._by_run_name.values()]
            if record.run_name
            and record.run_name not in ours
            and not (record.state == "COMPLETING" and record.id in dying)
        }
        requeues = _requeues_in(history)
        return Observation(
            [
                replace(node, reserved=sorted(self._reservations.windows.get(node.name, ())))
                for node in less_outside_work(nodes, list(others.values()))
            ],
            reports,
            [report for record in others.values() if (report := self._outside_report(record, requeues))],
            self._intake(released={record.address for record in records.values() if record.state == PENDING}),
        )

    def _awaited(self, reports: Mapping[str, RunReport]) -> dict[str, RunReport]:
        """Runs that a controller which has just started lacks, and that their nodes may still have.

        Nothing may start meanwhile. A node that is sent a job with the id of one that it still has refuses
        it, and Slurm then cancels the job and drains the node with "Duplicate jobid".
        """
        if self._now >= self._booted_at + STEP_RETRY:
            return {}
        return {
            run.key: RunReport(RunState.RUNNING if run.engine_run else RunState.STARTING)
            for run in self._runs
            if run.decided_at <= self._booted_at
            if run.key not in reports or reports[run.key].error == FORGOTTEN
        }

    def _job_of(self, run: RunRef) -> Record | None:
        """The queue's record of a run's sbatch job, and never of another job that has been given its id."""
        job = self._by_id.get(run.submission_id)
        return job if job and job.stamp.fits(run.submission_stamp) else None

    def _lost_its_id(self, run: RunRef) -> bool:
        return run.submission_id in self._by_id and not self._job_of(run)

    def _report_of(self, record: Record) -> RunReport:
        report = report_of(record)
        if report.held_back_by == "InvalidAccount" and not self.config.has_history:
            # Without slurmdbd, Slurm 23.11 says so of every job, until its backfill starts it.
            report = replace(report, held_back_by="")
        if record.state != PENDING or record.reason not in ("ReqNodeNotAvail", "Reservation"):
            return report
        # Slurm also says so for a moment while it is busy with a node, so see if a reservation is the cause.
        now, minutes = int(self._now.timestamp()), fields.number(record.details["time_limit"])
        for node in fields.node_names(record.details["required_nodes"]):
            reserved_at = self._reservations.next_start([node], after=now)
            if reserved_at and (not minutes or reserved_at < now + minutes * 60):
                return replace(report, held_back_by=record.reason, failed_node=node)
        return report

    def _current_record(self, run: RunRef) -> Record | None:
        if run.engine_run:
            return self._by_run_name.get(run.engine_run)
        record = self._marked.get(run.key)
        return record if record and record.restarts == record.mark.restarts else None

    def _past_record(self, run: RunRef, history: Sequence[Record]) -> Record | None:
        for record in history:
            if (record.run_name == run.engine_run) if run.engine_run else (record.mark.run_key == run.key):
                return record
        return None

    def _forgotten(self, run: RunRef) -> RunReport:
        """How a run ended that the history does not have, or not yet."""
        job = self._job_of(run)
        if job and job.stamp.is_later_than(run.submission_stamp):
            # A requeue counts as a new submission, a little after the run's end. Only the history has that.
            if self.config.has_history and self._now - job.submitted_at < HISTORY_LAG:
                return RunReport(RunState.RUNNING)
            requeued = replace(job, state="REQUEUED", started_at=run.decided_at, ended_at=job.submitted_at)
            return replace(report_of(requeued), started_at=None, engine_run="", gpus={}, exit_code=None)
        if job or self._lost_its_id(run) or not self._may_have_purged():
            ended_at = self._booted_at if run.decided_at <= self._booted_at else None
            return RunReport(RunState.LOST, ended_at=ended_at, error=FORGOTTEN)
        error = "Slurm no longer knows how it ended."
        return RunReport(RunState.EXITED, ended_at=self._since, noticed=None, error=error)

    def _may_have_purged(self) -> bool:
        """Whether a job can have both ended and left the queue since the last look."""
        return self._now - self._since + MARGIN > timedelta(seconds=self.config.remembers_jobs_s)

    def _history(self, missing: Sequence[RunRef]) -> list[Record]:
        gap = self._now - self._since
        if not self.config.has_history or not (missing or gap > SHORT_GAP):
            return []
        try:
            ended = read_history(self._commands, self._since - MARGIN)
        except BackendError as error:
            # The queue alone will do, unless it may have forgotten something meanwhile.
            if self._may_have_purged():
                raise
            logger.warning("Cannot read Slurm's history: %s", error)
            return []
        # Of jobs that never started, only the portal's own matter: someone has cancelled them.
        return [each for each in ended if each.started_at or each.name == job_name(each.mark.run_key)]

    def _outside_report(self, record: Record, requeues: Collection[str]) -> OutsideReport | None:
        nodes = [name for name in record.nodes if name in self._node_names]
        if not nodes or (record.ended_at and record.ended_at < self._since - MARGIN):
            return None
        # The history has less to say of a job than the queue has, if it is still there.
        asked = record if record.details else self._by_id.get(record.id, record)
        asked = asked if asked.stamp.fits(str(record.stamp)) else record
        reader = self.submitted.reader
        submission = reader.submission(asked) if wants_gpus(asked) or not asked.details else None
        if submission:
            has_run = submission.has_run or record.run_name in requeues
            submission = replace(submission, submitted_at=record.submitted_at, has_run=has_run)
        in_all = fields.gpu_count(record.resources) or (submission.gpus if submission else 0)
        gpus = sum(len(record.gpu_indices.get(name, ())) for name in nodes) or in_all * len(nodes) // len(
            record.nodes
        )
        # Only the portal can write a mark, so this is a job that it submitted, and no one's own to adopt.
        run_key = record.mark.run_key if record.name == job_name(record.mark.run_key) else ""
        if not (gpus or (run_key and record.partition == self._partition)):
            return None
        is_governed = record.partition == self._partition and nodes == record.nodes and not run_key
        return OutsideReport(
            record.run_name,
            f"job {record.id}",
            record.owner,
            record.account,
            gpus,
            nodes,
            record.started_at,
            record.ended_at,
            submission=submission if is_governed else None,
            run=report_of(record),
            ends_by=record.ends_by,
            run_key=run_key,
        )

    def _intake(self, *, released: Collection[str]) -> Intake:
        return Intake(
            list(self.submitted.submissions),
            [job_id for job_id in self.submitted.unheld if job_id not in released],
            handed_back=self._reservations.is_handed_back(self._partition),
            for_reservations=self.submitted.for_reservations,
            limits=self._limits,
            recall=self._recall(),
        )

    def _recall(self) -> Recall:
        restarted_at = self._booted_at if self._booted_at > self._since - MARGIN else None
        return Recall(self.queue.stamps, bool(restarted_at) or not self._may_have_purged(), restarted_at)


def _requeues_in(history: Sequence[Record]) -> set[str]:
    """The names of the runs that followed another of the same job."""
    first_runs = {(record.id, record.owner): record.run_name for record in reversed(history)}
    return {record.run_name for record in history} - set(first_runs.values())
