"""The project that is meant when a person names none: on the pages, in the API and terminal, and in Slurm."""

from collections.abc import Sequence

from django.db.models import QuerySet

from budgets.models import Account, Membership
from gpuportal.core.errors import Refused
from gpuportal.core.models import User


def project_memberships() -> QuerySet[Membership]:
    in_projects = Membership.objects.filter(account__is_project=True, account__archived_at=None)
    return in_projects.select_related("account").order_by("account__path")


def default_among(memberships: Sequence[Membership]) -> Account | None:
    """Of one person's `project_memberships`: the one that they made their default, or their only one."""
    meant = [each for each in memberships if each.is_default] or memberships
    return meant[0].account if len(meant) == 1 else None


def default_project(person: User) -> Account | None:
    return default_among(list(project_memberships().filter(user=person)))


def require_default_project(person: User) -> Account:
    if project := default_project(person):
        return project
    if own := ", ".join(each.account.path for each in project_memberships().filter(user=person)):
        raise Refused(f"Name one of {own}, or choose “Make it my default” on its page.", field="project")
    raise Refused("You are in no project. Ask a manager to add you, or propose one.", field="project")
