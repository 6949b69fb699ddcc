"""API routes for the tree of accounts."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from budgets.filters import AccountFilter
from budgets.models import Account, Membership
from budgets.services import accounts, default_pool, engine_accounts
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import Input, parsed

from .fields import AccountField, PersonField, PoolField


class MembershipSerializer(serializers.ModelSerializer):
    user = serializers.CharField(source="user.username")

    class Meta:
        model = Membership
        fields = ["user", "role", "is_default"]


class AccountSerializer(serializers.ModelSerializer):
    members = MembershipSerializer(source="memberships", many=True)
    former_paths = serializers.ListField(child=serializers.CharField(), help_text="These still name it.")
    default_pool = serializers.CharField(source="default_pool.name", allow_null=True, help_text="As chosen.")

    class Meta:
        model = Account
        fields = [
            "id",
            "name",
            "path",
            "parent",
            "is_project",
            "archived_at",
            "members",
            "former_paths",
            "engine_account",
            "default_pool",
        ]


class AccountInput(Input):
    name = serializers.CharField()
    parent = AccountField(allow_null=True, help_text="Null creates the one root.")  # type: ignore[assignment]
    is_project = serializers.BooleanField(default=True, help_text="False for a group of accounts.")


class MoveInput(Input):
    parent = AccountField()  # type: ignore[assignment]
    with_budget = serializers.BooleanField(required=False, help_text="Grant the new parent what it brings.")
    leave_savings = serializers.BooleanField(
        required=False, help_text="First hand back its hours beyond its weight times the time left."
    )


class RenameInput(Input):
    name = serializers.CharField()


class EngineAccountInput(Input):
    engine_account = serializers.CharField()


class DefaultPoolInput(Input):
    pool = PoolField(allow_null=True)


class LeaverInput(Input):
    user = PersonField()


class MemberInput(LeaverInput):
    role = serializers.ChoiceField(Membership.Role.choices, default=Membership.Role.MEMBER)


class AccountViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Account.objects.select_related("default_pool").prefetch_related("memberships__user")
    serializer_class = AccountSerializer
    filterset_class = AccountFilter

    @extend_schema(request=AccountInput)
    def create(self, request: ApiRequest) -> Response:
        details = parsed(AccountInput, request.data)
        if details["parent"] is None:
            account = accounts.create_root(actor=request.user, name=details["name"])
        else:
            account = accounts.create_account(actor=request.user, **details)
        return Response(AccountSerializer(account).data, status.HTTP_201_CREATED)

    @extend_schema(request=MoveInput)
    @action(detail=True, methods=["post"])
    def move(self, request: ApiRequest, pk: str) -> Response:
        accounts.move_account(
            actor=request.user, account=self.get_object(), **parsed(MoveInput, request.data)
        )
        return self.retrieve(request)

    @extend_schema(request=RenameInput)
    @action(detail=True, methods=["post"])
    def rename(self, request: ApiRequest, pk: str) -> Response:
        accounts.rename_account(
            actor=request.user, account=self.get_object(), **parsed(RenameInput, request.data)
        )
        return self.retrieve(request)

    @extend_schema(request=EngineAccountInput)
    @action(detail=True, methods=["post"], url_path="set-engine-account")
    def set_engine_account(self, request: ApiRequest, pk: str) -> Response:
        """Choose what Slurm calls it. Nothing is renamed in Slurm."""
        engine_accounts.set_engine_account(
            actor=request.user, account=self.get_object(), **parsed(EngineAccountInput, request.data)
        )
        return self.retrieve(request)

    @extend_schema(request=DefaultPoolInput)
    @action(detail=True, methods=["post"], url_path="set-default-pool")
    def set_default_pool(self, request: ApiRequest, pk: str) -> Response:
        """Choose the pool of a project's jobs that name none."""
        default_pool.set_default_pool(
            actor=request.user, project=self.get_object(), **parsed(DefaultPoolInput, request.data)
        )
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"])
    def archive(self, request: ApiRequest, pk: str) -> Response:
        accounts.archive_account(actor=request.user, account=self.get_object())
        return self.retrieve(request)

    @extend_schema(request=None)
    @action(detail=True, methods=["post"], url_path="make-default")
    def make_default(self, request: ApiRequest, pk: str) -> Response:
        """Choose the project that is meant when you name none."""
        accounts.choose_default_project(actor=request.user, project=self.get_object())
        return self.retrieve(request)

    @extend_schema(request=MemberInput)
    @action(detail=True, methods=["post"], url_path="set-member")
    def set_member(self, request: ApiRequest, pk: str) -> Response:
        """Add a person, or change their role."""
        accounts.set_member(
            actor=request.user, account=self.get_object(), **parsed(MemberInput, request.data)
        )
        return self.retrieve(request)

    @extend_schema(request=LeaverInput)
    @action(detail=True, methods=["post"], url_path="remove-member")
    def remove_member(self, request: ApiRequest, pk: str) -> Response:
        accounts.remove_member(
            actor=request.user, account=self.get_object(), **parsed(LeaverInput, request.data)
        )
        return self.retrieve(request)
