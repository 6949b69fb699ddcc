"""API routes for people, their tokens and their notifications."""

from django.db.models import QuerySet
from drf_spectacular.utils import extend_schema, inline_serializer
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.models import Notification, Token, User
from gpuportal.core.services import notifications, people, tokens
from gpuportal.core.web.filters import PersonFilter

from .authentication import ApiRequest
from .idempotency import NOT_KEPT
from .inputs import Input, parsed


class PersonSerializer(serializers.ModelSerializer):
    class Meta:
        model = User
        fields = ["id", "username", *people.DETAILS]


class PersonChangeInput(Input, serializers.ModelSerializer):
    class Meta:
        model = User
        fields = people.DETAILS


class PersonInput(PersonChangeInput):
    class Meta:
        model = User
        fields = ["username", *people.DETAILS]


class PersonViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = User.objects.all()
    serializer_class = PersonSerializer
    filterset_class = PersonFilter

    @extend_schema(request=PersonInput)
    def create(self, request: ApiRequest) -> Response:
        person = people.create_person(actor=request.user, **parsed(PersonInput, request.data))
        return Response(PersonSerializer(person).data, status.HTTP_201_CREATED)

    @extend_schema(request=PersonChangeInput)
    def partial_update(self, request: ApiRequest, pk: str) -> Response:
        details = parsed(PersonChangeInput, request.data)
        person = people.change_person(actor=request.user, person=self.get_object(), **details)
        return Response(PersonSerializer(person).data)

    @action(detail=False)
    def me(self, request: ApiRequest) -> Response:
        return Response(PersonSerializer(request.user).data)

    @extend_schema(request=None, responses=inline_serializer("PasswordLink", {"url": serializers.URLField()}))
    @action(detail=True, methods=["post"], url_path="password-link")
    def password_link(self, request: ApiRequest, pk: str) -> Response:
        """A link, good once, at which this person chooses a password."""
        path = people.issue_password_link(actor=request.user, person=self.get_object())
        return Response({"url": request.build_absolute_uri(path)}, headers=NOT_KEPT)


class TokenSerializer(serializers.ModelSerializer):
    class Meta:
        model = Token
        fields = ["id", "name", "read_only", "created_at", "expires_at"]


class TokenViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Your tokens. New ones are made on your profile page, so that a token cannot outlive itself."""

    request: ApiRequest
    queryset = Token.objects.none()
    serializer_class = TokenSerializer
    filterset_fields = ["name", "read_only"]

    def get_queryset(self) -> QuerySet[Token]:
        return tokens.live_tokens().filter(user=self.request.user)

    @action(detail=False)
    def current(self, request: ApiRequest) -> Response:
        """The token that this call was made with."""
        return Response(TokenSerializer(request.auth).data)

    def destroy(self, request: ApiRequest, pk: str) -> Response:
        tokens.revoke_token(actor=request.user, token=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)


class NotificationSerializer(serializers.ModelSerializer):
    class Meta:
        model = Notification
        fields = ["id", "kind", "text", "link", "created_at", "read_at"]


class NotificationViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    request: ApiRequest
    queryset = Notification.objects.none()
    serializer_class = NotificationSerializer
    filterset_fields = {"kind": ["exact"], "read_at": ["isnull"]}

    def get_queryset(self) -> QuerySet[Notification]:
        return self.request.user.notifications.exclude(text="")

    @extend_schema(request=None, responses={204: None})
    @action(detail=False, methods=["post"], url_path="mark-read")
    def mark_read(self, request: ApiRequest) -> Response:
        notifications.mark_all_read(actor=request.user)
        return Response(status=status.HTTP_204_NO_CONTENT)

    @extend_schema(request=None, responses={204: None})
    @action(detail=True, methods=["post"])
    def read(self, request: ApiRequest, pk: str) -> Response:
        """Mark this one as read."""
        notifications.mark_read(actor=request.user, notification=self.get_object())
        return Response(status=status.HTTP_204_NO_CONTENT)
