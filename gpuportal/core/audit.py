"""The audit trail."""

from django.db import models

from .background import wake
from .models import AuditEvent, User

# These decide who may submit where, and Slurm keeps a copy of that.
COPIED_TO_SLURM = {"budgets.account", "core.user", "scheduling.cluster"}


def record(action: str, subject: models.Model, *, actor: User | None, **details: object) -> None:
    """Note a change, in the transaction that makes it. An actor of None is the portal itself.

    On-call reads the trail too, all but the detail `for_administrators`.
    """
    AuditEvent.objects.create(
        actor=actor,
        actor_name=actor.username if actor else "portal",
        action=action,
        subject_type=subject._meta.label_lower,
        subject_id=subject.pk,
        subject_name=str(subject),
        details=details,
    )
    # Here, so that no way in which a member can come forgets to.
    if subject._meta.label_lower in COPIED_TO_SLURM:
        wake("scheduling.keep_accounts_in_step")


def history(subject: models.Model) -> models.QuerySet[AuditEvent]:
    events = AuditEvent.objects.filter(subject_type=subject._meta.label_lower, subject_id=subject.pk)
    return events.select_related("actor").order_by("id")
