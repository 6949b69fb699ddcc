"""API routes for what groups mean."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.response import Response

from budgets.models import GroupRule
from budgets.services import groups
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed

from .fields import AccountField


class GroupRuleSerializer(serializers.ModelSerializer):
    class Meta:
        model = GroupRule
        fields = ["id", "group", "role", "account"]


class GroupRuleInput(Input):
    group = serializers.CharField()
    role = serializers.ChoiceField(GroupRule.Role.choices)
    account = AccountField(required=False, help_text="For a member or a manager.")


class GroupRuleViewSet(mixins.ListModelMixin, mixins.DestroyModelMixin, viewsets.GenericViewSet):
    """The roles that the OpenID provider's groups give. For administrators."""

    request: ApiRequest
    queryset = GroupRule.objects.none()
    serializer_class = GroupRuleSerializer
    filterset_fields = ["group", "role", "account"]

    def get_queryset(self) -> QuerySet[GroupRule]:
        groups.require_administrator(self.request.user)
        return GroupRule.objects.all()

    @extend_schema(request=GroupRuleInput)
    def create(self, request: ApiRequest) -> Response:
        rule = groups.add_group_rule(actor=request.user, **parsed(GroupRuleInput, request.data))
        return Response(GroupRuleSerializer(rule).data, status.HTTP_201_CREATED)

    def perform_destroy(self, instance: GroupRule) -> None:
        groups.remove_group_rule(actor=self.request.user, rule=instance)
