"""Who may do what with jobs. Everyone who is signed in may see that a job exists, and why it waits."""

from collections.abc import Iterable

from budgets import permissions
from gpuportal.core.errors import require
from gpuportal.core.models import User

from .connections import is_isolated
from .jobs.built_in import on_offer
from .models import Cluster, Job
from .run_logs.interactive import is_interactive


def may_read(user: User, job: Job) -> bool:
    """Its command, environment and logs."""
    if user.pk == job.owner_id:
        return True
    return not _is_owners_alone(job) and (user.is_operator or permissions.is_involved(user, job.project))


def _is_owners_alone(job: Job) -> bool:
    return job.is_session or is_interactive(job.command)


def ids_of_readable(user: User, jobs: Iterable[Job]) -> set[int]:
    """With one look at each project, however many jobs it has."""
    answers: dict[tuple[int, int, bool], bool] = {}
    ids = set()
    for job in jobs:
        kind = job.project_id, job.owner_id == user.pk, _is_owners_alone(job)
        if kind not in answers:
            answers[kind] = may_read(user, job)
        if answers[kind]:
            ids.add(job.pk)
    return ids


def who_may_read(job: Job) -> str:
    if _is_owners_alone(job):
        return "It is an interactive job, so its command and log are for its owner alone."
    return "Its command and log are for its project's members and managers, and for on-call."


def require_reader(user: User, job: Job) -> None:
    require(may_read(user, job), who_may_read(job))


def may_control(user: User, job: Job) -> bool:
    """Change, hold, extend or cancel it. Its owner loses this on leaving the project."""
    is_owner = user.pk == job.owner_id and permissions.is_member(user, job.project)
    return is_owner or permissions.oversees(user, job.project)


def require_control(user: User, job: Job) -> None:
    require(may_control(user, job), f"Only its owner or a manager of {job.project} can do that to {job}.")


def may_enter(user: User, job: Job) -> bool:
    """Get a session's link and credentials."""
    return user.pk == job.owner_id and permissions.is_member(user, job.project)


def needs_trust(cluster: Cluster) -> bool:
    """Its jobs run as the portal's own Unix user."""
    return cluster.kind.is_on_portal_host and not is_isolated()


def why_no_commands(user: User, clusters: Iterable[Cluster]) -> str:
    """Why this person's own commands may not run on one of these clusters, or nothing if they may on all."""
    for cluster in clusters:
        if needs_trust(cluster):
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
