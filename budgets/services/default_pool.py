"""Choosing the pool of a project's jobs that name none."""

from django.db import transaction

from budgets import permissions
from budgets.locking import lock_tree
from budgets.models import Account, Pool
from gpuportal.core import audit
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User


@transaction.atomic
def set_default_pool(*, actor: User, project: Account, pool: Pool | None) -> Account:
    """Jobs that are already queued keep their pools."""
    lock_tree()
    project = Account.objects.get(pk=project.pk)
    require(permissions.may_organise(actor, project), f"Only a manager of {project} can choose its pool.")
    if not project.is_project:
        raise Refused(f"{project} is not a project, so it has no jobs.", field="pool")
    if (old := project.default_pool) != pool:
        project.default_pool = pool
        project.save(update_fields=["default_pool"])
        audit.record(
            "account.set_default_pool", project, actor=actor, old=old and old.name, new=pool and pool.name
        )
    return project
