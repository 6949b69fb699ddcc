"""API routes for deputies."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.response import Response

from budgets.models import Deputy
from budgets.services import deputies
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed

from .fields import PersonField


class DeputySerializer(serializers.ModelSerializer):
    manager = serializers.CharField(source="manager.username")
    user = serializers.CharField(source="user.username")

    class Meta:
        model = Deputy
        fields = ["id", "manager", "user", "first_day", "last_day"]


class DeputyInput(Input):
    user = PersonField()
    first_day = serializers.DateField(required=False, help_text="Today by default.")
    last_day = serializers.DateField(help_text="They decide until this day's end.")


class DeputyViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """Those who decide requests in a manager's place, now or later."""

    request: ApiRequest
    queryset = Deputy.objects.none()
    serializer_class = DeputySerializer

    def get_queryset(self) -> QuerySet[Deputy]:
        return Deputy.objects.not_over().select_related("manager", "user")

    @extend_schema(request=DeputyInput)
    def create(self, request: ApiRequest) -> Response:
        """Name your own deputy, for all the groups that you manage."""
        deputy = deputies.name_deputy(actor=request.user, **parsed(DeputyInput, request.data))
        return Response(DeputySerializer(deputy).data, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: Deputy) -> None:
        deputies.end_deputy(actor=self.request.user, deputy=instance)
