"""The API route of the audit trail."""

from typing import Any

from django.db.models import QuerySet
from rest_framework import mixins, serializers, viewsets

from gpuportal.core.errors import require
from gpuportal.core.models import AuditEvent

from .authentication import ApiRequest


class AuditEventSerializer(serializers.ModelSerializer):
    class Meta:
        model = AuditEvent
        exclude = ["actor"]

    def to_representation(self, event: AuditEvent) -> dict[str, Any]:
        shown = super().to_representation(event)
        if not self.context["request"].user.is_superuser:
            shown["details"].pop("for_administrators", None)
        return shown


class AuditViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Who changed what. For on-call and administrators."""

    request: ApiRequest
    queryset = AuditEvent.objects.none()
    serializer_class = AuditEventSerializer
    filterset_fields = ["action", "actor_name", "subject_type", "subject_id"]

    def get_queryset(self) -> QuerySet[AuditEvent]:
        require(self.request.user.is_operator, "The audit trail is for on-call and administrators.")
        return AuditEvent.objects.all()
