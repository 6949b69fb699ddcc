"""Turning what was submitted to an engine into a job of the portal's."""

from collections.abc import Collection, Sequence
from dataclasses import replace
from datetime import datetime
from functools import cache, cached_property
from typing import Any

from gpuportal import limits
from gpuportal.core import audit
from gpuportal.core.errors import Refused
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from gpuportal.job_spec import Signal
from scheduling.backends.submissions import Submission
from scheduling.cpu_jobs.amounts import MB_PER_GB
from scheduling.intake.attribution import Directory
from scheduling.intake.queues import Queues
from scheduling.intake.submission_terms import terms_of
from scheduling.jobs.lifecycle import change_state
from scheduling.jobs.running_out import warn_at_submission
from scheduling.jobs.waiting_for import WaitKind
from scheduling.models import Cluster, Job, PoolList
from scheduling.selectors.snapshots import Hardware
from scheduling.services.job_checks import check_fit, check_governed_in_full, check_times, count_queued

LONGEST_LIMIT_S = 2**31 - 1


class Adopter:
    """Turns a cluster's submissions into jobs. Hold the pool's lock. It queries only when first used."""

    def __init__(self, cluster: Cluster, submissions: Collection[Submission]) -> None:
        self._cluster = cluster
        self._unix_accounts = {submission.unix_account for submission in submissions}
        # Caches the checks: an array's tasks differ only in id, and refused ones come back in every cycle.
        self._drafts: dict[Submission, dict[str, object] | Refused] = {}
        self._queued: dict[User, int] = {}
        self._warned: set[User] = set()
        self._terms: dict[tuple[object, ...], dict[str, Any]] = {}
        self._hardware_of = cache(Hardware)
        self.queues = Queues(cluster)

    def adopt(self, submission: Submission, now: datetime, *, has_started: bool = False) -> Job:
        """Create the job for a submission, or raise `Refused` with a reason for its owner."""
        alike = replace(submission, id="", waits_for=None)
        if alike not in self._drafts:
            try:
                self._drafts[alike] = self._checked_fields(submission, now)
            except Refused as refusal:
                self._drafts[alike] = refusal
        fields = self._drafts[alike]
        if isinstance(fields, Refused):
            raise Refused(str(fields))
        job = Job(submission_id=submission.id, submission_stamp=str(submission.stamp), **fields)
        job.waits_for = submission.waits_for
        if not has_started:
            self._count_in(job.owner)
        PoolList.store(job.pool_list_id)
        job.save()
        if submission.on_hold:
            change_state(job, Job.State.HELD, at=job.submitted_at, actor=job.owner)
        tell_if_hopeless(job)
        if not has_started and job.owner not in self._warned:
            self._warned.add(job.owner)
            warn_at_submission(job)
        audit.record("job.adopt", job, actor=job.owner, cluster=self._cluster.name, id=submission.id)
        return job

    def _count_in(self, owner: User) -> None:
        """Count a job against its owner's queue limit. One over it is refused until the queue is shorter."""
        if owner not in self._queued:
            self._queued[owner] = count_queued(owner)
        if self._queued[owner] >= limits.QUEUED_JOBS:
            raise Refused(f"It waits until you have fewer than {limits.QUEUED_JOBS:,} jobs queued.")
        self._queued[owner] += 1

    @cached_property
    def _directory(self) -> Directory:
        return Directory(self._unix_accounts)

    def _checked_fields(self, submission: Submission, now: datetime) -> dict[str, object]:
        owner = self._directory.person(submission.unix_account)
        project = self._directory.project(owner, submission.account, submission.billed_to)
        if submission.problem:
            raise Refused(submission.problem)
        terms = terms_of(submission, self._cluster.pool.settings)
        fields = {
            "name": submission.name[:100],
            "owner": owner,
            "project": project,
            "pool": self._cluster.pool,
            "in_engine": True,
            "in_reservation": bool(submission.reservation),
            "submitted_at": min(submission.submitted_at, now),
            "command": submission.command,
            "working_directory": submission.working_directory[:4096],
            "resumable": submission.requeueable,
            "says_resumable": submission.requeueable and terms.notice_signal != Signal.NONE,
            "engine_limit_s": _engine_limit_s(submission),
            "notice_signal": terms.notice_signal,
            "funded": terms.funded,
        }
        clusters = self.queues.clusters_of(submission)
        if len(clusters) > 1:
            return fields | self._fields_for_several(submission, clusters)
        return fields | self._fields_in(self._cluster, submission) | {"cluster": self._cluster}

    def terms_here(self, submission: Submission, pool_list: str | None) -> dict[str, Any]:
        """This cluster's part of a job's `terms_by_pool`."""
        asked = (submission.comment, submission.signal, submission.signal_lead_s, submission.time_limit_s)
        where = (submission.labels, submission.excluded_nodes, submission.problem, pool_list)
        if (key := (*asked, *where, *size_of(submission).values())) not in self._terms:
            self._terms[key] = self._terms_in(self._cluster, submission, pool_list)
        return self._terms[key]

    def _fields_for_several(self, submission: Submission, clusters: Sequence[Cluster]) -> dict[str, Any]:
        """As in Slurm, it is enough that one can run it. Each other cluster soon corrects its own part."""
        if len(clusters) > limits.POOLS_OF_A_JOB:
            raise Refused(f"List at most {limits.POOLS_OF_A_JOB} partitions.")
        if len({each.pool_id for each in clusters}) < len(clusters):
            raise Refused("Two of its partitions are in the same pool. List only one of each pool.")
        check_governed_in_full(clusters)
        pool_list = PoolList.key_of(each.pool_id for each in clusters)
        by_pool = {str(each.pool_id): self._terms_in(each, submission, pool_list) for each in clusters}
        fitting = [
            each for each in (by_pool[str(self._cluster.pool_id)], *by_pool.values()) if "refusal" not in each
        ]
        if not fitting:
            raise Refused(" ".join(dict.fromkeys(each["refusal"] for each in by_pool.values())))
        return fitting[0] | {
            "cluster_id": self._cluster.pk,
            "pool_list_id": pool_list,
            "terms_by_pool": by_pool,
        }

    def _terms_in(self, cluster: Cluster, submission: Submission, pool_list: str | None) -> dict[str, Any]:
        try:
            if submission.problem:
                raise Refused(submission.problem)
            return self._fields_in(cluster, submission, pool_list) | {"cluster_id": cluster.pk}
        except Refused as refusal:
            return {"cluster_id": cluster.pk, "refusal": str(refusal)}

    def _fields_in(
        self, cluster: Cluster, submission: Submission, pool_list: str | None = None
    ) -> dict[str, Any]:
        """Those that depend on the pool and its nodes, once they have passed its checks."""
        pool, terms = cluster.pool, terms_of(submission, cluster.pool.settings)
        fields = {
            "slice_s": terms.slice_s,
            "grace_s": terms.grace_s,
            "terms_note": " ".join(terms.notes),
            "labels": sorted(submission.labels),
            "excluded_nodes": sorted(submission.excluded_nodes),
            **size_of(submission),
        }
        draft = Job(pool=pool, cluster=cluster, pool_list_id=pool_list, funded=terms.funded, **fields)
        draft.engine_limit_s = _engine_limit_s(submission)
        draft.terms_by_pool = {str(pool.pk): fields} if pool_list else {}
        check_times(draft, pool.settings)
        check_fit(draft, self._hardware_of(pool))
        return fields


def _engine_limit_s(submission: Submission) -> int | None:
    return min(submission.time_limit_s or 0, LONGEST_LIMIT_S) or None


def tell_if_hopeless(job: Job) -> None:
    """Once for all the tasks of an array."""
    if job.wait_kind == WaitKind.FAILED_DEPENDENCY:
        job_id = job.submission_id.partition("_")[0]
        tell(
            [job.owner],
            Notification.Kind.JOB_FAILED,
            f"{job}, which is job {job_id} in Slurm, can never start: its dependency "
            f"{job.wait_subject[:200]} cannot be met. Cancel it.",
            link=job.get_absolute_url(),
            key=f"hopeless-{job.cluster_id}-{job_id}-{job.submitted_at:%s}",
        )


def size_of(submission: Submission) -> dict[str, object]:
    return {
        "gpus": submission.gpus,
        "gpus_per_node": submission.gpus_per_node,
        "cpus_per_gpu": submission.cpus_per_gpu,
        "memory_gb_per_gpu": submission.memory_mb_per_gpu / MB_PER_GB,
    }
