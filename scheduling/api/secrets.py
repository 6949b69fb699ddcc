"""API routes for a person's named secrets."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed
from scheduling.models import Secret
from scheduling.services import secrets


class SecretInput(Input):
    name = serializers.CharField(help_text="A job finds it in the variable of this name.")
    value = serializers.CharField(trim_whitespace=False, help_text="It is never shown again.")


class SecretSerializer(serializers.ModelSerializer):
    readable = serializers.BooleanField(source="is_readable", help_text="If not, store it again.")

    class Meta:
        model = Secret
        fields = ["name", "stored_at", "readable"]


class SecretViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Your own. A job asks for them in its `secrets`."""

    request: ApiRequest
    queryset = Secret.objects.none()
    serializer_class = SecretSerializer
    filterset_fields = ["name"]
    lookup_field = "name"

    def get_queryset(self) -> QuerySet[Secret]:
        return self.request.user.secrets.all()

    @extend_schema(request=SecretInput, responses={201: SecretSerializer})
    def create(self, request: ApiRequest) -> Response:
        """It replaces one of the same name."""
        secret = secrets.store_secret(actor=request.user, **parsed(SecretInput, request.data))
        return Response(SecretSerializer(secret).data, status.HTTP_201_CREATED)

    def destroy(self, request: ApiRequest, name: str) -> Response:
        secrets.delete_secret(actor=request.user, secret=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)
