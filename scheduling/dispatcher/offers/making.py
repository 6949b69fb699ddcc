"""Storing an offer, and telling whether its job has changed since."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

from scheduling.cpu_jobs.amounts import Amount, part_per_gpu
from scheduling.models import Job, Offer, Secret
from scheduling.models.keys import new_run_key
from scheduling.planner.snapshot import Node

_TERMS = [
    *("gpus", "gpus_per_node", "labels"),
    *("cpus_per_gpu", "memory_gb_per_gpu", "excluded_nodes", "command", "working_directory"),
    *("encrypted_variables", "has_sweeps_variables", "project__engine_account", "owner__unix_account"),
]


def make_offer(
    job: Job,
    gpus_by_node: Sequence[tuple[Node, int]],
    now: datetime,
    *,
    is_probe: bool = False,
    excluded_nodes: Sequence[str] = (),
) -> None:
    kept_percent = job.pool.settings.kept_for_cpu_jobs_percent
    parts = [
        part_per_gpu(Amount(node.cpus, node.memory_mb), node.gpus, kept_percent=kept_percent)
        for node, _ in gpus_by_node
    ]
    each = job.amount_per_gpu(parts)
    Offer.objects.create(
        job=job,
        cluster_id=gpus_by_node[0][0].cluster,
        is_probe=is_probe,
        made_at=now,
        terms=terms_of([job.pk])[job.pk],
        key=new_run_key(job.key),
        unix_account=job.owner.unix_account,
        placement=[[node.id, gpus] for node, gpus in gpus_by_node],
        cpus_per_gpu=each.cpus,
        memory_mb_per_gpu=each.memory_mb,
        excluded_nodes=list(excluded_nodes),
    )


def terms_of(job_ids: Collection[int]) -> dict[int, str]:
    """By job, a digest of all that an engine is given with its run, and that can change while it waits."""
    jobs = Job.objects.filter(pk__in=job_ids)
    secrets: dict[int, dict[str, str]] = defaultdict(dict)
    stored = Secret.objects.filter(owner__in=jobs.values("owner"))
    for owner_id, name, value in stored.values_list("owner", "name", "encrypted_value"):
        secrets[owner_id][name] = value
    return {
        job_id: hashlib.sha256(
            repr([terms, [(n, secrets[owner_id].get(n)) for n in names]]).encode()
        ).hexdigest()
        for job_id, owner_id, names, *terms in jobs.values_list("pk", "owner", "secrets", *_TERMS)
    }


def withdraw(offer: Offer, **why: str) -> None:
    """Store the intent to take an offer back. It stays until the engine has shown that it never started."""
    Offer.objects.filter(pk=offer.pk).update(is_withdrawn=True, **why)
