"""API routes for what people and the lab's channel are told."""

from django.db.models import QuerySet
from rest_framework import mixins, serializers, viewsets
from rest_framework.response import Response
from rest_framework.views import APIView

from gpuportal.core.errors import require
from gpuportal.core.models import Delivery, Notification, SiteSettings
from gpuportal.core.services import notifications

from .authentication import ApiRequest
from .inputs import Input, ListField, parsed


class PreferencesSerializer(Input):
    email = serializers.EmailField(required=False, allow_blank=True)
    muted = ListField(child=serializers.ChoiceField(Notification.Kind.choices), required=False)


class PreferencesView(APIView):
    serializer_class = PreferencesSerializer

    def get(self, request: ApiRequest) -> Response:
        return Response(PreferencesSerializer(request.user).data)

    def patch(self, request: ApiRequest) -> Response:
        person = notifications.set_preferences(
            actor=request.user, **parsed(PreferencesSerializer, request.data)
        )
        return Response(PreferencesSerializer(person).data)


class SiteSettingsSerializer(Input, serializers.ModelSerializer):
    class Meta:
        model = SiteSettings
        fields = SiteSettings.CHANGEABLE


class SiteSettingsView(APIView):
    serializer_class = SiteSettingsSerializer

    def get(self, request: ApiRequest) -> Response:
        require(request.user.is_superuser, "Only an administrator can see the portal's settings.")
        return Response(SiteSettingsSerializer(SiteSettings.load()).data)

    def patch(self, request: ApiRequest) -> Response:
        site = notifications.change_site_settings(
            actor=request.user, **parsed(SiteSettingsSerializer, request.data)
        )
        return Response(SiteSettingsSerializer(site).data)


class FailedMessageSerializer(serializers.ModelSerializer):
    """Without its link, which can be as good as a password."""

    summary = serializers.CharField(source="__str__")
    next_try_at = serializers.DateTimeField(source="due_at", allow_null=True, help_text="Null once given up.")

    class Meta:
        model = Delivery
        fields = ["id", "summary", "error", "attempts", "next_try_at"]


class FailedMessageViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Mail and webhook messages that did not get through. For administrators."""

    request: ApiRequest
    queryset = Delivery.objects.none()
    serializer_class = FailedMessageSerializer

    def get_queryset(self) -> QuerySet[Delivery]:
        require(self.request.user.is_superuser, "Only an administrator can see the messages that failed.")
        return Delivery.objects.exclude(error="").select_related("recipient")
