"""The jobs in a governed partition, as submissions for the portal to plan."""

import re
import signal
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from typing import Any

from scheduling.backends.protocol import NodeReport
from scheduling.backends.slurm.config import Config
from scheduling.backends.slurm.marks import without_refusal
from scheduling.backends.slurm.reading import fields
from scheduling.backends.slurm.reading.limits import licences_in
from scheduling.backends.slurm.reading.records import HOLDING, PENDING, Record
from scheduling.backends.slurm.submitting import job_name
from scheduling.backends.submissions import Submission
from scheduling.jobs.waiting_for import WaitKind, WaitsFor

from .constraints import Unplannable
from .dependencies import Dependencies
from .needs import needs_of
from .pausing import Pause

# The rest of a larger array appears as these start.
MOST_TASKS_AT_ONCE = 1000
DEFAULT_SIGNAL_LEAD_S = 60
# A job without a time limit may show one of a year once Slurm has started it.
_NO_LIMIT_MINUTES = 365 * 24 * 60
BATCH_ONLY = "B:"
_OWN_PREFIX = job_name("")
# How Slurm's reasons begin when a limit keeps a job waiting, as in AssocGrpGRES or MaxJobsPerAccount.
_LIMIT_REASONS = ("Assoc", "QOS", "Max", "Licenses")
# As cli_filter.lua copies it into the comment.
_SIGNAL = re.compile(r"(?:^|\s)signal=(?:(?P<flags>[BR]+):)?(?:SIG)?(?P<name>\w+)(?:@(?P<lead>\d{1,5}))?$")


@dataclass(frozen=True)
class Reader:
    nodes: Sequence[NodeReport]
    config: Config
    dependencies: Dependencies
    # The names of those whose jobs can run only on their nodes.
    reservations: frozenset[str] = frozenset()

    def submissions(self, records: Sequence[Record]) -> list[Submission]:
        running = Counter(_array_of(record) for record in records if record.state in HOLDING)
        found = []
        for record in sorted(records, key=lambda record: (bool(_unsplit_tasks(record)), int(record.raw_id))):
            for submission in self._tasks_of(record):
                limit, array = fields.number(record.details["array_max_tasks"]), _array_of(record)
                if limit and record.state == PENDING and not submission.waits_for:
                    running[array] += 1
                    if running[array] > limit:
                        submission = replace(submission, waits_for=WaitsFor(WaitKind.ARRAY_LIMIT, str(limit)))
                found.append(submission)
        return found

    def submission(self, record: Record) -> Submission:
        basics = Submission(
            id=record.id,
            name=record.name,
            unix_account=record.owner,
            account="" if "default-account" in record.mark.notes else record.account,
            billed_to=record.account,
            submitted_at=record.submitted_at,
            gpus=fields.gpu_count(record.resources),
            requeueable=record.is_requeueable,
            comment="spare" if "spare" in record.mark.notes else "",
            run_key=record.name.removeprefix(_OWN_PREFIX) if record.name.startswith(_OWN_PREFIX) else "",
            queues=tuple(record.partitions) if len(record.partitions) > 1 else (),
        )
        if not record.details:
            return basics
        try:
            needs = needs_of(record, self.nodes, counts_memory=self.config.counts_memory)
        except Unplannable as problem:
            needs = {"problem": str(problem)}
        return replace(basics, **needs, **self._terms(record))

    def reservation_of(self, record: Record) -> str:
        names = record.details.get("resv_name", "")
        return names if self.reservations.issuperset(names.split(",")) else ""

    def _tasks_of(self, record: Record) -> Iterator[Submission]:
        submission = self.submission(record)
        if not (tasks := _unsplit_tasks(record)):
            yield submission
        for task in fields.numbers(tasks, most=MOST_TASKS_AT_ONCE):
            yield replace(submission, id=f"{_array_of(record)}_{task}")

    def _terms(self, record: Record) -> dict[str, Any]:
        job = record.details
        comment, refusal = without_refusal(job["comment"])
        minutes = fields.number(job["time_limit"])
        return {
            "time_limit_s": None if minutes in (0, _NO_LIMIT_MINUTES) else minutes * 60,
            "comment": comment,
            "refusal": refusal,
            "on_hold": "hold" in record.mark.notes,
            "is_interactive": not job["batch_flag"],
            "is_running": record.state in HOLDING,
            "has_run": record.restarts > 0,
            "command": job["command"],
            "working_directory": job["current_working_directory"],
            "qos": job.get("qos", ""),
            # A reservation may have licences of its own.
            "licences": () if job.get("resv_name") else licences_in(job.get("licenses", "")),
            "reservation": self.reservation_of(record),
            "waits_for": self._waits_for(record),
            **_signal_in(comment),
        }

    def _waits_for(self, record: Record) -> WaitsFor | None:
        dependency, eligible_at = record.details["dependency"], fields.moment(record.details["eligible_time"])
        if record.state != PENDING:
            return WaitsFor(WaitKind.LAST_RUN)
        if pause := Pause.of(record):
            return WaitsFor(WaitKind.DEPENDENCY, pause.dependency)
        # Before the administrator's hold, which is what Slurm calls a held job whose dependency has failed.
        if all("(failed)" in either for either in dependency.split("?")):
            return WaitsFor(WaitKind.FAILED_DEPENDENCY, dependency)
        if record.reason == "JobHeldAdmin":
            return WaitsFor(WaitKind.ADMINISTRATOR)
        if record.details["state_description"].startswith("user env retrieval failed"):
            return WaitsFor(WaitKind.LOGIN)  # each release would end the same way
        if dependency and not self.dependencies.is_met(dependency, of=record):
            return WaitsFor(WaitKind.DEPENDENCY, dependency)
        if eligible_at and eligible_at > datetime.now(UTC):
            return WaitsFor(
                WaitKind.REQUEUE_DELAY if record.restarts else WaitKind.BEGIN_TIME, until=eligible_at
            )
        if reservation := self.reservation_of(record):
            is_judged = not record.is_held and record.reason != "None"
            if is_judged and record.reason.startswith(_LIMIT_REASONS):
                return WaitsFor(WaitKind.RESERVATION_LIMIT, record.reason)
            return WaitsFor(WaitKind.RESERVATION, reservation + (f" ({record.reason})" if is_judged else ""))
        return None


def _signal_in(comment: str) -> dict[str, Any]:
    match = _SIGNAL.search(comment)
    if not match or f"SIG{match['name']}" not in signal.Signals.__members__:
        return {}
    prefix = BATCH_ONLY if "B" in (match["flags"] or "") else ""
    return {
        "signal": f"{prefix}SIG{match['name']}",
        "signal_lead_s": int(match["lead"] or DEFAULT_SIGNAL_LEAD_S),
    }


def _array_of(record: Record) -> int:
    return fields.number(record.details["array_job_id"])


def _unsplit_tasks(record: Record) -> str:
    return record.details["array_task_string"].partition("%")[0]
