"""Who may do what with jobs. Everyone who is signed in may see that a job exists, and why it waits."""

from budgets import roles
from budgets.models import Pool
from gpuportal.core.errors import require
from gpuportal.core.models import User

from .connections import is_isolated
from .models import Cluster, Job


def may_read(user: User, job: Job) -> bool:
    """Its command, environment and logs."""
    return user.pk == job.owner_id or user.is_operator or roles.is_involved(user, job.project)


def may_control(user: User, job: Job) -> bool:
    """Change, hold, extend or cancel it. Its owner loses this on leaving the project."""
    is_owner = user.pk == job.owner_id and roles.is_member(user, job.project)
    return is_owner or roles.oversees(user, job.project)


def require_control(user: User, job: Job) -> None:
    require(may_control(user, job), f"Only its owner or a manager of {job.project} can do that to {job}.")


def why_no_commands(user: User, pool: Pool) -> str:
    """Why this person's own commands may not run in the pool, or nothing if they may."""
    if not pool.clusters.filter(backend=Cluster.Backend.LOCAL).exists():
        return ""
    if is_isolated() and not user.unix_account:
        return (
            "Jobs here run as their owner's Unix account, and you have none. Ask an administrator to set it."
        )
    if not is_isolated() and not (user.is_superuser or user.is_trusted):
        return (
            "Jobs here run as the portal's own Unix user, so only trusted people may submit commands. "
            "An administrator can mark you as trusted."
        )
    return ""
