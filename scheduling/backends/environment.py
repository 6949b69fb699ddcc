"""The variables that tell a rank its place in its run. They are the same on every backend."""

import zlib

from .protocol import Launch

# Below the range that Linux hands out for outgoing connections, and clear of torch's own default.
RENDEZVOUS_PORTS = range(20000, 29000)
# Left unset, these mean every GPU of the node: to CUDA, and to NVIDIA's container runtime with most images.
NO_GPUS = {"CUDA_VISIBLE_DEVICES": "", "NVIDIA_VISIBLE_DEVICES": "void"}


def rank_environment(launch: Launch, rank: int, *, master_address: str) -> dict[str, str]:
    """The job's own variables, between those that it may change and those that it may not."""
    nodes, own = str(len(launch.ranks)), launch.ranks[rank]
    # Two runs may share a node, so each has a port of its own.
    port = str(RENDEZVOUS_PORTS[zlib.crc32(launch.run.key.encode()) % len(RENDEZVOUS_PORTS)])
    defaults = {
        "MASTER_ADDR": master_address,
        "MASTER_PORT": port,
        # torchrun takes each of its options from PET_<OPTION>.
        "PET_MASTER_ADDR": master_address,
        "PET_MASTER_PORT": port,
        "PET_NNODES": nodes,
        "PET_NODE_RANK": str(rank),
        "PET_NPROC_PER_NODE": str(len(own.gpu_uuids) or 1),
    }
    if not own.gpu_uuids:
        defaults["OMP_NUM_THREADS"] = str(own.cpus or 1)  # or libraries start one for each CPU of the node
    if len(launch.ranks) > 1:
        # Not on one node, where some libraries would take WORLD_SIZE to mean that a launcher has run.
        world_size = sum(len(each.gpu_uuids) for each in launch.ranks)
        defaults |= {"NODE_RANK": str(rank), "WORLD_SIZE": str(world_size)}
    return {
        **defaults,
        **launch.environment,
        **({} if own.gpu_uuids else NO_GPUS),
        "GPUPORTAL_JOB": launch.run.job_key,
        "GPUPORTAL_RUN": str(launch.run_number),
        "GPUPORTAL_NODES": nodes,
        "GPUPORTAL_NODE_RANK": str(rank),
    }
