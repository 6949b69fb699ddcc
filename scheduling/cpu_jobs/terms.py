"""What a CPU job may ask for, and what it is told before it is queued."""

from datetime import datetime

from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import HOUR, format_duration
from gpuportal.job_spec import BY_NAME, ONLY_WITH_GPUS, ONLY_WITHOUT_GPUS
from scheduling.models import Job

from .amounts import Amount
from .planning import WhyWait
from .reading import CpuPool

# It costs nothing, so only a time limit makes it give others their turn.
USUAL_LIMIT_S = 8 * HOUR


def settle_terms(job: Job) -> None:
    """Fill in a CPU job's defaults, and refuse fields that are for the other kind of job."""
    if job.gpus:
        for name in ONLY_WITHOUT_GPUS:
            if getattr(job, name):
                raise Refused(f"That is for a job with 0 GPUs. With GPUs, give {name}_per_gpu.", field=name)
        return
    for name in ONLY_WITH_GPUS:
        if getattr(job, name):
            advice = "A job with 0 GPUs names its cpus and memory_gb."
            raise Refused(f"{BY_NAME[name].label} is for a job with GPUs. {advice}", field=name)

    limits_s = {pool: pool.settings.max_limit_s or pool.settings.default_limit_s for pool in job.pools}
    strictest, longest_s = min(limits_s.items(), key=lambda each: each[1])
    # These two are dropped and not refused, since a pipeline gives its defaults to every step.
    job.funded, job.slice_s = False, None
    job.cpus = job.cpus or 1
    if job.time_limit_s is None:
        job.time_limit_s = min(USUAL_LIMIT_S, longest_s)
    if job.time_limit_s > longest_s:
        text = f"A job without GPUs runs for at most {format_duration(longest_s)} in {strictest}."
        raise Refused(text, field="time_limit_s")


def check_size(job: Job) -> None:
    pool = CpuPool(job.pool)
    needs, hosts = pool.needs_of(job), pool.empty_hosts()
    if any(host.suits(needs) for host in hosts):
        return
    allowed = [
        each.full_size
        for each in hosts
        if each.id not in needs.excluded_nodes and needs.labels <= each.labels
    ]
    if not allowed:
        raise Refused(f"No node in {job.pool} is left for this job.", field="excluded_nodes")
    largest = max(allowed, key=lambda size: (size.cpus >= job.cpus, size.memory_mb, size.cpus))
    raise Refused(
        f"A job without GPUs runs on one node, and the largest for it in {job.pool} has {largest}.",
        field="cpus" if job.cpus > largest.cpus else "memory_gb",
    )


def borrowing_warning(job: Job) -> str:
    """A warning if it is larger than what any node keeps for CPU jobs. Otherwise ""."""
    pool = CpuPool(job.pool)
    needs = pool.needs_of(job)
    hosts = [host for host in pool.empty_hosts() if host.suits(needs)]
    if not hosts or any(host.amount_for(needs).fits_in(host.kept) for host in hosts):
        return ""
    kept = max((host.kept for host in hosts), key=lambda kept: (kept.cpus, kept.memory_mb))
    left = f"at most {kept}" if Amount(1, 1).fits_in(kept) else "nothing"
    return (
        f"A node whose GPUs are all busy has {left} left for jobs without GPUs. So this one borrows what "
        "GPU jobs are not using, and is preempted if one needs it."
    )


def why_it_would_wait(draft: Job, now: datetime) -> WhyWait | None:
    plan = CpuPool(draft.pool).plan(now, draft=draft)
    return None if 0 in plan.starts else plan.waits.get(0, WhyWait.CPU_JOBS)
