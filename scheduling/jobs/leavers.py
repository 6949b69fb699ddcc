"""Why a job's owner may no longer spend its project's hours."""

from budgets import permissions
from budgets.models import Account
from gpuportal.core import audit
from gpuportal.core.models import User


def why_owner_is_gone(owner: User, project: Account) -> str:
    """A sentence that says why the owner may no longer use the project, or "" if they still may."""
    if not owner.is_active:
        return "Its owner's account was deactivated."
    if permissions.is_member(owner, project):
        return ""
    removal = (
        audit.history(project).filter(action="account.remove_member", details__user=owner.username).last()
    )
    by_groups = audit.history(owner).filter(action="person.apply_groups", pk__gt=removal.pk if removal else 0)
    if any(each.details["changes"].get(str(project), "") is None for each in by_groups):
        return f"Its owner's sign-in groups no longer give them a place in {project}."
    return f"Its owner was removed from {project}." if removal else f"Its owner is no longer in {project}."
