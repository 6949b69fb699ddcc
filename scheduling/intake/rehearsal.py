"""What governing would make of a cluster's jobs. It asks the code that refuses them, and stores nothing."""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from budgets.accounting.funds import load_funds
from budgets.models import Account, Pool
from gpuportal.core.errors import Refused
from scheduling.backends.submissions import Submission
from scheduling.models import Cluster, Job

from .adoption import Adopter


class Cause(StrEnum):
    PERSON = "person"
    PROJECT = "project"
    REQUEST = "request"
    SIZE = "size"
    QUEUE_LENGTH = "queue_length"
    # These two are not refused, but run as spare.
    NO_HOURS = "no_hours"
    ASKED_FOR_SPARE = "asked_for_spare"


class Verdict(NamedTuple):
    # None for a job that would be taken in and funded.
    cause: Cause | None
    reason: str = ""


_FIELDS_OF_SIZE = ("gpus", "gpus_per_node", "labels", "excluded_nodes")


class Rehearsal(Adopter):
    def __init__(self, cluster: Cluster, unix_accounts: Collection[str], now: datetime) -> None:
        # Only governed nodes count as hardware, so this copy of the cluster is governed. It is never saved.
        pool = Pool.objects.prefetch_related("clusters").get(pk=cluster.pool_id)
        as_if_governed = next(each for each in pool.clusters.all() if each.pk == cluster.pk)
        as_if_governed.governed_since = now
        super().__init__(as_if_governed, [Submission("", "", name, "", now, 0) for name in unix_accounts])
        self._now, self._funds_of = now, load_funds(pool, now)
        self._verdicts: dict[Submission, Verdict] = {}

    def verdict(self, submission: Submission, *, joins_queue: bool = False) -> Verdict:
        alike = replace(
            submission,
            id="",
            name="",
            command="",
            working_directory="",
            submitted_at=self._now,
            waits_for=None,
        )
        if alike not in self._verdicts:
            self._verdicts[alike] = self._judge(alike)
        verdict = self._verdicts[alike]
        if joins_queue and verdict.cause in (None, Cause.NO_HOURS, Cause.ASKED_FOR_SPARE):
            try:
                self._count_in(self._directory.person(submission.unix_account))
            except Refused as refusal:
                return Verdict(Cause.QUEUE_LENGTH, str(refusal))
        return verdict

    def project_of(self, unix_account: str, account: str, billed_to: str = "") -> Account | None:
        try:
            return self._directory.project(self._directory.person(unix_account), account, billed_to)
        except Refused:
            return None

    def _judge(self, submission: Submission) -> Verdict:
        try:
            job = Job(**self._checked_fields(submission, self._now))
        except Refused as refusal:
            return Verdict(self._cause_of(refusal, submission), str(refusal))
        if not job.funded:
            return Verdict(Cause.ASKED_FOR_SPARE, "Its comment has the word spare.")
        if self._funds_of[job.project_id].free_balance < job.set_aside:
            return Verdict(Cause.NO_HOURS, f"{job.project} has too few free hours in {job.pool}.")
        return Verdict(None)

    def _cause_of(self, refusal: Refused, submission: Submission) -> Cause:
        try:
            self._directory.person(submission.unix_account)
        except Refused:
            return Cause.PERSON
        if not self.project_of(submission.unix_account, submission.account, submission.billed_to):
            return Cause.PROJECT
        return Cause.SIZE if refusal.field in _FIELDS_OF_SIZE else Cause.REQUEST
