"""The CPUs and memory that go with a job's GPUs. Engines enforce them, so every run counts for some."""

from collections.abc import Sequence

from scheduling.planner.snapshot import Job, Node

# A job, and the GPUs that it has on one node.
Load = tuple[Job, int]


def needs_per_gpu(job: Job, node: Node) -> tuple[int, int]:
    """The CPUs and MB that the job has for each GPU here: what it asked for, or the node's proportion."""
    cpus, memory_mb = _proportion(node)
    return job.cpus_per_gpu or cpus, job.memory_mb_per_gpu or memory_mb


def whole_size(node: Node, job: Job) -> int:
    """The GPUs that the job has here when it takes the node whole."""
    # A node always has its own proportion for every GPU, so only what the job asked for can limit it.
    gpus = node.installed_gpus
    if job.cpus_per_gpu:
        gpus = min(gpus, node.cpus // job.cpus_per_gpu)
    if job.memory_mb_per_gpu:
        gpus = min(gpus, node.memory_mb // job.memory_mb_per_gpu)
    return gpus


def gpus_left(node: Node, loads: Sequence[Load], job: Job | None = None) -> int:
    """How many GPUs the job can use beside these loads. With no job, assumes the node's proportion."""
    gpus, is_even = node.gpus, not (job and (job.cpus_per_gpu or job.memory_mb_per_gpu))
    for other, held in loads:
        gpus -= held
        if other.cpus_per_gpu or other.memory_mb_per_gpu:
            is_even = False
    if is_even:
        # All take the node's proportion, so CPUs and memory cannot run out before the GPUs do.
        return gpus

    cpus, memory_mb = node.cpus, node.memory_mb
    needs = usual_cpus, usual_memory_mb = _proportion(node)
    # This is `needs_per_gpu` for each load, without a call in a hot loop.
    for other, held in loads:
        cpus -= held * (other.cpus_per_gpu or usual_cpus)
        memory_mb -= held * (other.memory_mb_per_gpu or usual_memory_mb)
    return _usable(needs_per_gpu(job, node) if job else needs, gpus, cpus, memory_mb)


def gpus_in_place_of(node: Node, load: Load, job: Job) -> int:
    """How many GPUs the job could use with only the GPUs, CPUs and memory that the load frees."""
    other, held = load
    cpus, memory_mb = needs_per_gpu(other, node)
    return _usable(needs_per_gpu(job, node), held, held * cpus, held * memory_mb)


def _proportion(node: Node) -> tuple[int, int]:
    return (node.cpus // node.gpus, node.memory_mb // node.gpus) if node.gpus > 0 else (0, 0)


def _usable(needs: tuple[int, int], gpus: int, cpus: int, memory_mb: int) -> int:
    cpus_per_gpu, memory_mb_per_gpu = needs
    if cpus_per_gpu:
        gpus = min(gpus, cpus // cpus_per_gpu)
    if memory_mb_per_gpu:
        gpus = min(gpus, memory_mb // memory_mb_per_gpu)
    return gpus
