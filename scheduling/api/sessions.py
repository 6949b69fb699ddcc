"""API routes for getting into a session. They are POSTs, so that a read-only token opens nothing."""

from typing import cast

from django.shortcuts import get_object_or_404
from drf_spectacular.types import OpenApiTypes
from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from gpuportal.core.api.idempotency import NOT_KEPT
from gpuportal.core.models import User
from scheduling.models import Job
from scheduling.services.sessions import Stage, issue_kubeconfig, way_in


class WayInSerializer(serializers.Serializer):
    stage = serializers.ChoiceField([each.value for each in Stage], help_text="The rest is set once ready.")
    link = serializers.CharField(help_text="Jupyter's, with its token. It works through the tunnel.")
    tunnel_command = serializers.CharField(source="entrance.tunnel_command", help_text="For Jupyter.")
    shell_command = serializers.CharField(source="entrance.shell_command")
    remote_shell_command = serializers.CharField(
        source="entrance.remote_shell_command", help_text="The same through ssh, for a machine without srun."
    )
    needs_kubeconfig = serializers.BooleanField(
        source="entrance.needs_kubeconfig", help_text="Run the commands with KUBECONFIG set to the job's."
    )


@extend_schema(request=None, responses=WayInSerializer)
@api_view(["POST"])
def way_into_session(request: Request, id: int) -> Response:
    """The link and the commands that lead into a session. For its owner alone."""
    found = way_in(actor=cast(User, request.user), job=get_object_or_404(Job, pk=id))
    return Response(WayInSerializer(found).data, headers=NOT_KEPT)


@extend_schema(request=None, responses=OpenApiTypes.OBJECT)
@api_view(["POST"])
def session_kubeconfig(request: Request, id: int) -> Response:
    """Credentials for kubectl that open a session's Pod and nothing else. For its owner alone."""
    return Response(
        issue_kubeconfig(actor=cast(User, request.user), job=get_object_or_404(Job, pk=id)), headers=NOT_KEPT
    )
