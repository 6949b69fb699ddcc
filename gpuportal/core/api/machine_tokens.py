"""API routes for machine tokens."""

from django.db.models import QuerySet
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.response import Response

from gpuportal.core.models import MachineToken
from gpuportal.core.services import machine_tokens

from .authentication import ApiRequest


class MachineTokenSerializer(serializers.ModelSerializer):
    class Meta:
        model = MachineToken
        fields = ["id", "name", "scope", "created_by", "created_at"]


class MachineTokenViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """For administrators. New ones are made under Settings, so that a token cannot outlive itself."""

    request: ApiRequest
    queryset = MachineToken.objects.none()
    serializer_class = MachineTokenSerializer
    filterset_fields = ["name", "scope"]

    def get_queryset(self) -> QuerySet[MachineToken]:
        machine_tokens.require_administrator(self.request.user)
        return machine_tokens.live_machine_tokens()

    def destroy(self, request: ApiRequest, pk: str) -> Response:
        machine_tokens.revoke_machine_token(actor=request.user, token=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)
