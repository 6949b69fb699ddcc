"""A job that was submitted to several of an engine's queues shows in each, and is one job in the portal.

The cluster that is its `cluster` follows it as any other. The rest only say what it would be with them.
"""

from collections.abc import Collection
from dataclasses import replace
from datetime import datetime

from scheduling.backends.protocol import Observation
from scheduling.backends.submissions import Submission
from scheduling.intake.adoption import Adopter
from scheduling.intake.forgetting import LATELY
from scheduling.models import Cluster, Job
from scheduling.selectors.snapshots import UNPLANNED_FIELDS

from .places import STALLED_AFTER

NOT_LISTED = "Slurm does not list it for this partition now."


def own_part(
    cluster: Cluster, observation: Observation, locked: Collection[int], now: datetime
) -> tuple[Observation, set[str]]:
    """Return the observation without other clusters' jobs, and the ids whose absence means nothing yet."""
    if len(locked) == 1 or not (intake := observation.intake):
        return observation, set()
    listed, adopter = {each.id: each for each in intake.submissions}, Adopter(cluster, [])
    others, missing = set(), set()
    for job in _jobs_that_name(cluster, locked, now):
        submission = listed.get(job.submission_id)
        if submission and not submission.stamp.fits(job.submission_stamp):
            submission = None
        if job.is_queued:
            old = job.terms_by_pool[str(cluster.pool_id)]
            _store_terms(job, cluster, _terms_now(job, old, submission, adopter))
        if not submission:
            missing.add(job.submission_id)
        elif job.cluster_id != cluster.pk and _is_still(job, submission):
            others.add(submission.id)
    own = replace(intake, submissions=[each for each in intake.submissions if each.id not in others])
    unsettled = missing if missing and _is_another_behind(cluster, locked, now) else set()
    return replace(observation, intake=own), unsettled


def _jobs_that_name(cluster: Cluster, locked: Collection[int], now: datetime) -> list[Job]:
    several = Job.objects.filter(pool_list__isnull=False).defer(*UNPLANNED_FIELDS)
    in_engine = several.filter(in_engine=True, cluster__in=Cluster.objects.filter(pool__in=locked))
    # This reading may be older than the one in which another cluster saw a job leave.
    just_left = several.filter(pool__in=locked, ended_at__gte=now - LATELY, in_engine=False)
    return [
        job
        for job in (*in_engine, *just_left.exclude(submission_id=""))
        if job.terms_by_pool.get(str(cluster.pool_id), {}).get("cluster_id") == cluster.pk
    ]


def _is_still(job: Job, submission: Submission) -> bool:
    """One that its owner has requeued after its end is a new job."""
    return job.in_engine or not submission.stamp.is_later_than(job.submission_stamp)


def _terms_now(job: Job, old: dict, submission: Submission | None, adopter: Adopter) -> dict:
    if submission is None:
        return {"refusal": NOT_LISTED} | old
    if job.run_count or submission.is_running:  # Slurm now shows the nodes of that run as what it asks for
        return {name: value for name, value in old.items() if (name, value) != ("refusal", NOT_LISTED)}
    # Its owner may have changed the slice in the portal.
    return adopter.terms_here(submission, job.pool_list_id) | {
        name: old[name] for name in ["slice_s"] if name in old
    }


def _store_terms(job: Job, cluster: Cluster, terms: dict) -> None:
    if terms != job.terms_by_pool[str(cluster.pool_id)]:
        job.terms_by_pool[str(cluster.pool_id)] = terms
        job.save(update_fields=["terms_by_pool"])


def _is_another_behind(cluster: Cluster, locked: Collection[int], now: datetime) -> bool:
    """After an outage, a job that has left the queue may have run in a cluster that is yet to say so."""
    others = Cluster.objects.filter(pool__in=locked, backend=cluster.backend, error="").exclude(pk=cluster.pk)
    return others.filter(governed_since__isnull=False, observed_at__lt=now - STALLED_AFTER).exists()
