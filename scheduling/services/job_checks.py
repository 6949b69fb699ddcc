"""What a job must satisfy before it is queued."""

import re
from collections.abc import Mapping

from budgets.shares import shares
from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.amounts import format_gpus
from gpuportal.core.durations import format_duration
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User
from scheduling import built_in
from scheduling.access import why_no_commands
from scheduling.models import Job, PoolSettings
from scheduling.planner import largest_job
from scheduling.snapshots import Hardware

_VARIABLE_NAME = re.compile(r"[A-Za-z_][A-Za-z0-9_]*")


def count_queued(owner: User) -> int:
    return owner.jobs.filter(state__in=Job.QUEUED).count()


def check_queue_length(owner: User, *, adding: int) -> None:
    queued = count_queued(owner)
    if queued + adding > limits.QUEUED_JOBS:
        raise Refused(
            f"You have {queued:,} jobs queued, and the most for one person is {limits.QUEUED_JOBS:,}."
        )


def check_program(job: Job) -> None:
    """What it runs, and whether its owner may run that."""
    if not job.built_in:
        refusal = why_no_commands(job.owner, filter(job.can_run_on, job.pool.clusters.all()))
        require(not refusal, refusal)
    check_command(job)


def check_command(job: Job) -> None:
    """With its directory and variables. It asks nothing of the database."""
    if job.built_in:
        if job.built_in not in built_in.on_offer():
            raise Refused(f"There is no built-in job named {job.built_in}.", field="built_in")
        # Anyone may run these, so nothing that could change what they do is taken.
        if job.command or job.environment or job.working_directory:
            raise Refused("A built-in job takes no command, directory or environment.", field="built_in")
        return

    if not job.command.strip():
        raise Refused("Give the command to run.", field="command")
    if job.working_directory and not f"{job.working_directory}/".startswith(("/", "~/")):
        raise Refused("Give the full path, starting with / or ~/.", field="working_directory")
    if len(job.environment) > limits.VARIABLES:
        raise Refused(f"A job has at most {limits.VARIABLES:,} variables.", field="environment")
    for name in job.environment:
        if not _VARIABLE_NAME.fullmatch(name):
            raise Refused(f"“{name[:40]}” is not the name of a variable.", field="environment")
    if size_of(job.environment) > limits.ENVIRONMENT_BYTES:
        most = limits.format_bytes(limits.ENVIRONMENT_BYTES)
        raise Refused(f"An environment is at most {most}.", field="environment")


def size_of(environment: Mapping[str, str]) -> int:
    return sum(len(f"{name}={value}".encode()) for name, value in environment.items())


def check_cluster(job: Job) -> None:
    """Some cluster of its pool must take such a job."""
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
    is_usual = settings.min_slice_s <= job.slice_s <= settings.max_slice_s
    longest = settings.max_slice_s if is_usual else settings.longest_slice_for(job.project)
    if not settings.min_slice_s <= job.slice_s <= longest:
        bounds = f"{format_duration(settings.min_slice_s)} to {format_duration(longest)}"
        more = " A manager can allow your project longer ones." if job.slice_s > longest else ""
        raise Refused(f"A slice in {job.pool} is {bounds}.{more}", field="slice_s")
    if job.grace_s > settings.max_grace_s:
        raise Refused(
            f"Grace in {job.pool} is at most {format_duration(settings.max_grace_s)}.", field="grace_s"
        )
    if job.time_limit_s == 0:
        raise Refused("Leave the time limit empty for none.", field="time_limit_s")
    if job.funded and job.slice_s > settings.max_slice_s:
        weight = shares(job.pool, clock.now(), settings.standing_window_s)[job.project_id].weight
        most = min(weight, job.pool.gpus * settings.long_slice_percent / 100)
        if job.gpus > round(most, 6):
            raise Refused(
                f"Long slices of {job.project} can hold at most {format_gpus(int(most))}.", field="gpus"
            )


def check_fit_in_pool(job: Job) -> None:
    """What fits on a few nodes fits in the pool, so most jobs are spared reading all of them."""
    try:
        check_fit(job, Hardware(job.pool, most_nodes=job.gpus))
    except Refused:
        check_fit(job, Hardware(job.pool))


def check_fit(job: Job, hardware: Hardware) -> None:
    """Refuse now what could never start."""
    nodes = hardware.at_full_size()
    for field, names in (("labels", job.labels), ("excluded_nodes", job.excluded_nodes)):
        if len(names) > max(limits.NODE_NAMES, len(nodes)):
            raise Refused(f"Give at most {limits.NODE_NAMES:,}.", field=field)
    if job.gpus_per_node and job.gpus % job.gpus_per_node:
        raise Refused(f"{job.gpus} GPUs are not a multiple of {job.gpus_per_node}.", field="gpus_per_node")
    for name in job.excluded_nodes:
        if name not in hardware.ids_by_name:
            raise Refused(f"{job.pool} has no node named {name[:60]}.", field="excluded_nodes")
    if not any(node.labels.issuperset(job.labels) for node in nodes) and job.labels:
        raise Refused(
            f"No node in {job.pool} has all of the labels {', '.join(job.labels)[:200]}.", field="labels"
        )

    largest = largest_job(nodes, hardware.job(job))
    if largest == 0:
        raise Refused(f"No node in {job.pool} has what this job needs for even one GPU.", field="gpus")
    if job.gpus > largest:
        raise Refused(
            f"The largest such job that fits in {job.pool} has {format_gpus(largest)}.", field="gpus"
        )
