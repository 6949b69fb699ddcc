"""What a job must satisfy before it is queued."""

import hashlib
import re
from collections.abc import Collection, Iterable, Mapping

from django.core.cache import cache

from gpuportal import job_spec, limits
from gpuportal.core.errors import Refused, require
from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import User
from scheduling.cpu_jobs.terms import check_size
from scheduling.jobs import built_in
from scheduling.models import Cluster, Job, Node, PoolSettings
from scheduling.permissions import why_no_commands
from scheduling.planner import largest_job
from scheduling.selectors.snapshots import Hardware

_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")
_SHAPE = ("image", "built_in", *(field.attribute for field in job_spec.FIELDS if field.is_planned))
# A full cycle, which stores the nodes, comes at least this often.
FIT_KEPT_S = 60


def count_queued(owner: User) -> int:
    return owner.jobs.filter(state__in=Job.QUEUED).count()


def check_queue_length(owner: User, *, adding: int) -> None:
    queued = count_queued(owner)
    if queued + adding > limits.QUEUED_JOBS:
        raise Refused(
            f"You have {queued:,} jobs queued, and the most for one person is {limits.QUEUED_JOBS:,}."
        )


def check_program(job: Job) -> None:
    """Check the job's command, and that its owner may run commands."""
    if not job.built_in:
        for pool in job.pools:
            refusal = why_no_commands(job.owner, filter(job.can_run_on, pool.clusters.all()))
            require(not refusal, refusal)
    check_command(job)


def check_command(job: Job) -> None:
    """Check the job's command and working directory, or its built-in program, without a query."""
    if job.built_in:
        if job.built_in not in built_in.on_offer():
            raise Refused(f"There is no built-in job named {job.built_in}.", field="built_in")
        # Anyone may run these, so nothing that could change what they do is taken.
        has_variables = job.variable_names or job.secrets or (job.sweep and job.sweep.variable_names)
        if job.command or has_variables or job.working_directory:
            raise Refused("A built-in job takes no command, directory or environment.", field="built_in")
        return

    if not (job.command.strip() or job.is_session):
        raise Refused("Give the command to run.", field="command")
    if len(job.command.encode()) > limits.ARGUMENT_BYTES:
        most = limits.format_bytes(limits.ARGUMENT_BYTES)
        raise Refused(f"A command is at most {most} as UTF-8. Put it in a script.", field="command")
    if job.working_directory and not f"{job.working_directory}/".startswith(("/", "~/")):
        raise Refused("Give the full path, starting with / or ~/.", field="working_directory")
    if len(job.working_directory.encode()) > limits.PATH_LENGTH:
        raise Refused(f"A path is at most {limits.PATH_LENGTH:,} bytes as UTF-8.", field="working_directory")


def check_environment(
    variables: Mapping[str, str], *, owner: User, secrets: Collection[str] = ()
) -> "CheckedEnvironment":
    checked = CheckedEnvironment(_checked_sizes(variables) | _sizes_of_secrets(owner, secrets))
    checked.check_adding({})
    return checked


class CheckedEnvironment:
    """Checks what each job of a sweep adds, without going over what they share again."""

    def __init__(self, sizes: Mapping[str, int]) -> None:
        self._sizes, self._size = sizes, sum(sizes.values())

    def check_adding(self, variables: Mapping[str, str]) -> None:
        sizes = _checked_sizes(variables)
        if len(self._sizes) + sum(name not in self._sizes for name in sizes) > limits.VARIABLES:
            raise Refused(f"A job has at most {limits.VARIABLES:,} variables.", field="environment")
        growth = sum(size - self._sizes.get(name, 0) for name, size in sizes.items())
        if self._size + growth > limits.ENVIRONMENT_BYTES:
            most = limits.format_bytes(limits.ENVIRONMENT_BYTES)
            raise Refused(f"An environment is at most {most}.", field="environment")


def check_variable_name(name: str, *, field: str) -> None:
    if not _VARIABLE_NAME.fullmatch(name):
        raise Refused(f"“{name[:40]}” is not the name of a variable.", field=field)


def _checked_sizes(variables: Mapping[str, str]) -> dict[str, int]:
    sizes = {name: len(f"{name}={value}".encode()) for name, value in variables.items()}
    for name, size in sizes.items():
        check_variable_name(name, field="environment")
        # A variable above the limit for the whole environment gets that limit's error instead.
        if limits.ARGUMENT_BYTES < size <= limits.ENVIRONMENT_BYTES:
            most = limits.format_bytes(limits.ARGUMENT_BYTES)
            raise Refused(f"One variable is at most {most}, and {name[:40]} is larger.", field="environment")
    return sizes


def _sizes_of_secrets(owner: User, names: Collection[str]) -> dict[str, int]:
    stored = {secret.name: secret for secret in owner.secrets.all()} if names else {}
    for name in names:
        if name not in stored:
            advice = f"Store it on your profile page, or with: gpuportal secret set {name[:40]}"
            raise Refused(f"You have no secret named {name[:40]}. {advice}", field="secrets")
        if not stored[name].is_readable:
            raise Refused(
                f"The portal has lost the key to your secret {name}. Store it again.", field="secrets"
            )
    return {name: len(name) + 1 + stored[name].size_bytes for name in names}


def check_pools_go_together(job: Job) -> None:
    """What only a job with several pools must satisfy."""
    if not job.pool_list_id:
        return
    if job.cluster:
        raise Refused(
            "A cluster is in one pool. Name the cluster or several pools, not both.", field="cluster"
        )
    governed = {pool: [each for each in pool.clusters.all() if each.is_governed] for pool in job.pools}
    only = {frozenset(each.kind.runs_images for each in its): pool for pool, its in governed.items()}
    with_images, without = only.get(frozenset([True])), only.get(frozenset([False]))
    if with_images and without:
        raise Refused(
            f"{with_images} runs only containers and {without} runs none, so no job can run in both.",
            field="pool",
        )
    check_governed_in_full(cluster for clusters in governed.values() for cluster in clusters)


def check_governed_in_full(clusters: Iterable[Cluster]) -> None:
    """Elsewhere a job waits in the engine's own line, from which no other pool could take it."""
    if shared := next((cluster for cluster in clusters if cluster.governed_accounts), None):
        raise Refused(
            f"The portal governs only some accounts in {shared}, so "
            f"{shared.pool} cannot be one of several pools.",
            field="pool",
        )


def check_cluster(job: Job) -> None:
    """Refuse the job unless some cluster of its pool can take it."""
    clusters = [cluster for cluster in job.pool.clusters.all() if job.cluster_id in (None, cluster.pk)]
    if job.cluster and not clusters:
        raise Refused(f"{job.cluster} is not a cluster of {job.pool}.", field="cluster")
    if any(map(job.can_run_on, clusters)):
        return
    place = job.cluster or job.pool
    if not any(cluster.is_governed for cluster in clusters):
        raise Refused(f"The portal only watches {place}, and starts nothing there.", field="pool")
    if job.image:
        raise Refused(f"{place} runs no containers, so leave the image empty.", field="image")
    raise Refused(f"{place} runs containers, so name an image.", field="image")


def check_times(job: Job, settings: PoolSettings) -> None:
    if job.slice_s is not None and job.slice_s < settings.min_slice_s:
        bounds = f"{format_duration(settings.min_slice_s)} to {format_duration(settings.max_slice_s)}"
        raise Refused(f"A slice in {job.pool} is {bounds}.", field="slice_s")
    if job.grace_s > settings.max_grace_s:
        raise Refused(
            f"Grace in {job.pool} is at most {format_duration(settings.max_grace_s)}.", field="grace_s"
        )
    if job.time_limit_s == 0:
        raise Refused("Leave the time limit empty for none.", field="time_limit_s")
    if job.funded and settings.max_limit_s and job.protection.seconds > settings.max_limit_s:
        raise Refused(
            f"A job in {job.pool} runs uninterrupted for at most {format_duration(settings.max_limit_s)}. "
            f"Ask for less, or for a slice of up to {format_duration(settings.max_slice_s)}.",
            field="slice_s" if job.slice_s else "time_limit_s",
        )


def check_fit_in_pool(job: Job) -> None:
    """Check that the job fits, unless one of the same shape has since the pool's nodes were last stored."""
    shape = [job.pool_id, job.pool_list_id, job.pool.settled_at, *(getattr(job, name) for name in _SHAPE)]
    key = f"fits-{hashlib.sha256(repr(shape).encode()).hexdigest()}"
    if cache.get(key):
        return
    # A few nodes first, so that most jobs need not read the whole pool.
    try:
        check_fit(job, Hardware(job.pool, most_nodes=job.gpus or None))
    except Refused:
        check_fit(job, Hardware(job.pool))
    cache.set(key, True, FIT_KEPT_S)


def _is_in_another_pool(job: Job, node_name: str) -> bool:
    nodes = Node.objects.filter(cluster__pool__in=job.pool_ids, name=node_name)
    return bool(job.pool_list_id) and nodes.exists()


def check_fit(job: Job, hardware: Hardware) -> None:
    """Refuse now what could never start."""
    nodes = hardware.at_full_size()
    for field, names in (("labels", job.labels), ("excluded_nodes", job.excluded_nodes)):
        if len(names) > max(limits.NODE_NAMES, len(nodes)):
            raise Refused(f"Give at most {limits.NODE_NAMES:,}.", field=field)
    if job.gpus_per_node and job.gpus % job.gpus_per_node:
        raise Refused(f"{job.gpus} GPUs are not a multiple of {job.gpus_per_node}.", field="gpus_per_node")
    for name in job.excluded_nodes:
        if name not in hardware.ids_by_name and not _is_in_another_pool(job, name):
            raise Refused(f"{job.pool} has no node named {name[:60]}.", field="excluded_nodes")
    if not any(node.labels.issuperset(job.labels) for node in nodes) and job.labels:
        raise Refused(
            f"No node in {job.pool} has all of the labels {', '.join(job.labels)[:200]}.", field="labels"
        )

    if not job.gpus:
        check_size(job)
        return
    _check_gpus(job, largest_job(nodes, hardware.job(job)))


def _check_gpus(job: Job, largest: int) -> None:
    if job.is_session and job.gpus > largest:
        raise Refused(f"A session runs on one node, and none in {job.pool} is large enough.", field="gpus")
    if largest == 0:
        raise Refused(f"No node in {job.pool} has what this job needs for even one GPU.", field="gpus")
    if job.gpus > largest:
        raise Refused(
            f"The largest such job that fits in {job.pool} has {format_gpus(largest)}.", field="gpus"
        )
