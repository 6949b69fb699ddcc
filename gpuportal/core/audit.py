"""The audit trail."""

from django.db import models

from .models import AuditEvent, User


def record(action: str, subject: models.Model, *, actor: User | None, **details: object) -> None:
    """Note a change, in the transaction that makes it. An actor of None is the portal itself."""
    AuditEvent.objects.create(
        actor=actor,
        actor_name=actor.username if actor else "portal",
        action=action,
        subject_type=subject._meta.label_lower,
        subject_id=subject.pk,
        subject_name=str(subject),
        details=details,
    )


def history(subject: models.Model) -> models.QuerySet[AuditEvent]:
    events = AuditEvent.objects.filter(subject_type=subject._meta.label_lower, subject_id=subject.pk)
    return events.select_related("actor").order_by("id")
