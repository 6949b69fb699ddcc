"""Who may do what with jobs. Everyone who is signed in may see that a job exists, and why it waits."""

from collections.abc import Iterable

from budgets import roles
from gpuportal.core.errors import require
from gpuportal.core.models import User

from .built_in import on_offer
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


def why_no_commands(user: User, clusters: Iterable[Cluster]) -> str:
    """Why this person's own commands may not run on one of these clusters, or nothing if they may on all."""
    for cluster in clusters:
        if cluster.backend == Cluster.Backend.LOCAL and not is_isolated():
            if not (user.is_superuser or user.is_trusted):
                if offered := ", ".join(on_offer()):
                    return f"The demo runs no commands. Give --built-in, with one of: {offered}."
                return (
                    f"Jobs on {cluster} run as the portal's own Unix user, so only trusted people may submit "
                    "commands. An administrator can mark you as trusted."
                )
        elif not user.unix_account:
            return (
                f"Jobs on {cluster} run as their owner's Unix account, and you have none. "
                "Ask an administrator to set it."
            )
    return ""
