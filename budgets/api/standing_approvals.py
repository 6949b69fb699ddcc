"""API routes for standing approvals."""

from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, viewsets
from rest_framework.response import Response

from budgets.models import StandingApproval
from budgets.selectors.standing_approvals import standing_approvals
from budgets.services.standing_approvals import TERMS, end_standing_approval, set_standing_approval
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed

from .fields import AccountField, PoolField


class StandingApprovalSerializer(serializers.ModelSerializer):
    account_path = serializers.CharField(source="account.path")
    pool = serializers.CharField(source="pool.name")
    set_by = serializers.CharField(source="set_by.username")
    is_in_force = serializers.BooleanField(help_text="False once `set_by` no longer manages the account.")
    summary = serializers.CharField()

    class Meta:
        model = StandingApproval
        fields = [
            "id",
            "account",
            "account_path",
            "pool",
            *TERMS,
            "summary",
            "set_by",
            "set_at",
            "is_in_force",
        ]


class StandingApprovalInput(Input):
    account = AccountField(help_text="The group that grants.")
    pool = PoolField()
    gpu_hours = serializers.FloatField(required=False, help_text="For each account in it. 0 is none.")
    every = serializers.ChoiceField(StandingApproval.Every.choices, required=False)
    starter_gpu_hours = serializers.FloatField(required=False, help_text="For a new project. 0 is none.")
    starter_days = serializers.IntegerField(required=False)
    most_starters = serializers.IntegerField(required=False, help_text="In each month or quarter.")


class StandingApprovalViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """What groups grant without waiting for a manager."""

    request: ApiRequest
    queryset = standing_approvals()
    serializer_class = StandingApprovalSerializer
    filterset_fields = ["account"]

    @extend_schema(request=StandingApprovalInput, responses={200: StandingApprovalSerializer})
    def create(self, request: ApiRequest) -> Response:
        """Set a group's standing approval in a pool. If it has one, what is left out stays as it is."""
        approval = set_standing_approval(actor=request.user, **parsed(StandingApprovalInput, request.data))
        return Response(StandingApprovalSerializer(approval).data)

    def perform_destroy(self, instance: StandingApproval) -> None:
        end_standing_approval(actor=self.request.user, approval=instance)
