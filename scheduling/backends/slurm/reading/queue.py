"""Slurm's queue, which a process reads again only if it may have changed."""

import threading
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from functools import cached_property

from scheduling.backends.protocol import NodeReport, RunRef
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.config import Config
from scheduling.backends.slurm.marks import IN_LINE
from scheduling.backends.slurm.sbatch_jobs.dependencies import Dependencies
from scheduling.backends.slurm.sbatch_jobs.intake import Reader
from scheduling.backends.slurm.sbatch_jobs.needs import wants_gpus
from scheduling.backends.slurm.submitting import job_name
from scheduling.backends.stamps import Stamp
from scheduling.backends.submissions import Submission
from scheduling.jobs.waiting_for import WaitKind

from . import fields
from .activity import read_activity
from .limits import SlurmLimits
from .records import HOLDING, PENDING, Record, read_queue

# For any change that leaves no sign.
LONGEST_KEPT = timedelta(minutes=1)
# A job leaves these within moments, and at no one's request.
_PASSING = frozenset(HOLDING) - {"RUNNING", "SUSPENDED", "STOPPED"}


@dataclass(frozen=True)
class Submitted:
    """The partition's GPU jobs, apart from those that the portal submitted for its live runs."""

    reader: Reader
    submissions: Sequence[Submission]
    unheld: Sequence[str]
    for_reservations: Sequence[str]


class Queue:
    """One reading, and what follows from it."""

    def __init__(
        self, commands: Commands, partition: str, config: Config, nodes: Sequence[NodeReport], signs: object
    ) -> None:
        self._partition, self._config, self._nodes, self._signs = partition, config, nodes, signs
        self._commands, self._read_at = commands, datetime.now(UTC)
        self._records = read_queue(commands)
        self._submitted: tuple[object, Submitted] | None = None
        self.marked = {record.mark.run_key: record for record in self._records}
        self.by_id = {record.id: record for record in self._records}
        self.by_run_name = {record.run_name: record for record in self._records if record.run_name}
        self._good_until = min([self._read_at + LONGEST_KEPT, *self._unprompted_changes()])

    @property
    def has_expired(self) -> bool:
        return not self._read_at <= datetime.now(UTC) < self._good_until

    def was_read_under(self, config: Config, nodes: Sequence[NodeReport], signs: object) -> bool:
        # The settings include the time of the controller's start.
        return (config, nodes, signs) == (self._config, self._nodes, self._signs)

    def has_all(self, runs: Collection[RunRef]) -> bool:
        """A run that has started counts as over once it is missing, so only a new reading may lack it."""
        return all(run.engine_run in self.by_run_name for run in runs if run.engine_run)

    @cached_property
    def stamps(self) -> dict[str, Stamp]:
        """An array has that of its oldest record, since a task that is cancelled early leaves none."""
        newest_first = sorted(self._records, key=lambda record: record.submitted_at, reverse=True)
        return {record.id.partition("_")[0]: record.stamp for record in newest_first}

    @cached_property
    def limits(self) -> SlurmLimits | None:
        """They change only with the queue, or at a request that the controller counts."""
        waiting = (each for each in self._records if each.state == PENDING and self._is_for_partition(each))
        with_licences = any(record.details.get("licenses") for record in waiting)
        return SlurmLimits.read(self._commands, self._config, self._partition, with_licences=with_licences)

    def submitted(self, runs: Collection[RunRef], reservations: frozenset[str]) -> Submitted:
        live = {(run.key, run.submission_id) for run in runs}, reservations
        last = self._submitted
        if not last or last[0] != live:
            last = self._submitted = live, self._work_out_submitted(runs, reservations)
        return last[1]

    def _work_out_submitted(self, runs: Collection[RunRef], reservations: frozenset[str]) -> Submitted:
        dependencies = Dependencies(self._records, unsettled={run.submission_id for run in runs})
        reader = Reader(self._nodes, self._config, dependencies, reservations)
        own_names = {job_name(run.key) for run in runs}
        records = [
            record
            for record in self._records
            if record.is_in_queue and self._is_for_partition(record)
            if wants_gpus(record) and record.name not in own_names
        ]
        # Never a running job: a hold wipes its eligible time, and sacct and sreport then leave it out.
        # If it is requeued, Slurm makes it wait for longer than the portal takes to look again.
        unheld = [
            record.address
            for record in records
            if record.state == PENDING and not record.is_held
            # Not one that has been released in another of its partitions.
            if self._partition in record.partition.split(",")
            if "hold" in record.mark.notes or not reader.reservation_of(record)
        ]
        submissions = reader.submissions(records)
        for_reservations = [
            each.id
            for each in submissions
            if each.waits_for and each.waits_for.kind == WaitKind.RESERVATION and not each.on_hold
            # An array's tasks share one record until they are split off.
            if (self.by_id.get(each.id) or self.by_id[each.id.partition("_")[0]]).is_held
        ]
        return Submitted(reader, submissions, unheld, for_reservations)

    def _is_for_partition(self, record: Record) -> bool:
        return self._partition in record.partitions

    def _unprompted_changes(self) -> Iterator[datetime]:
        """From when jobs may change with no sign of it.

        Waiting out LONGEST_KEPT would not do: one process could then undo what another had just seen.
        """
        names, dependencies = {node.name for node in self._nodes}, Dependencies(self._records)
        for record in self._records:
            if record.state in _PASSING and not names.isdisjoint(record.nodes):
                yield self._read_at
            if record.state != PENDING or not self._is_for_partition(record):
                continue
            job = record.details
            # One that is first in line may wait for hours, and its start is counted.
            is_released = record.mark.run_key and not record.is_held and IN_LINE not in record.mark.notes
            if is_released or dependencies.is_about_to_be_judged(job["dependency"]):
                yield self._read_at
            if (begins_at := fields.moment(job["eligible_time"])) and begins_at > self._read_at:
                yield begins_at
            if deadline := fields.moment(job.get("deadline")):
                yield deadline - timedelta(minutes=fields.number(job["time_limit"]))


_kept: dict[tuple[Commands, str], Queue] = {}
_lock = threading.Lock()


def current_queue(
    commands: Commands,
    partition: str,
    config: Config,
    nodes: Sequence[NodeReport],
    node_use: object,
    runs: Collection[RunRef],
) -> Queue:
    # Before the queue, so that a change in between shows at the next look.
    activity = read_activity(commands)
    key, signs = (commands, partition), (activity, node_use)
    with _lock:
        for expired in [each for each in _kept if _kept[each].has_expired]:
            del _kept[expired]
        if key in _kept and _kept[key].was_read_under(config, nodes, signs) and _kept[key].has_all(runs):
            return _kept[key]
        _kept.pop(key, None)
    queue = Queue(commands, partition, config, nodes, signs)
    if activity and not queue.has_expired:
        with _lock:
            _kept[key] = queue
    return queue
