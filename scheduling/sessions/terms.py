"""What being a session settles about a job."""

from datetime import datetime, timedelta

from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.job_spec import Session, Signal
from scheduling.models import Cluster, Job

# For session.sh to clear up.
CLOSING_S = 4


def settle_session(job: Job) -> None:
    if not job.is_session:
        return
    if job.built_in:
        raise Refused("A built-in job cannot be a session.", field="session")
    if job.gpus_per_node not in (0, job.gpus):
        raise Refused("A session has all of its GPUs on one node.", field="gpus_per_node")
    # Nobody would be there for a later run, and a signal would take away the time to save.
    job.gpus_per_node, job.notice_signal = job.gpus, Signal.NONE.value
    job.resumable = job.says_resumable = False
    # It has no end of its own, so it is uninterrupted only to a time limit that its owner names.
    if job.slice_s is None and job.time_limit_s is None:
        job.slice_s = job.pool.settings.usual_slice_s

    clusters = [each for pool in job.pools for each in pool.clusters.all() if job.can_run_on(each)]
    suited = [cluster for cluster in clusters if _suits(cluster, job)]
    if unsuited := next((cluster for cluster in clusters if cluster not in suited), None):
        if not suited or job.pool_list_id:
            advice = " Type `gpuportal shell` there, or choose Jupyter." if unsuited.kind.has_sessions else ""
            raise Refused(f"The portal cannot open that session on {unsuited}.{advice}", field="session")
        job.cluster = suited[0]


def kill_time_on_cancel(job: Job, actor: User) -> datetime | None:
    """An owner who ends their own session needs no warning, and is not made to pay for one."""
    is_own_session = job.is_session and actor.pk == job.owner_id
    return clock.now() + timedelta(seconds=min(CLOSING_S, job.grace_s)) if is_own_session else None


def _suits(cluster: Cluster, job: Job) -> bool:
    return cluster.kind.has_sessions and (job.session == Session.JUPYTER or bool(cluster.kind.shell_tool))
