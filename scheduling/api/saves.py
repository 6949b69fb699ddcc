"""The route at which a job reports that it has saved."""

from drf_spectacular.utils import extend_schema
from rest_framework import status
from rest_framework.decorators import api_view, authentication_classes, permission_classes
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.services.saves import note_save


@extend_schema(request=None, responses={204: None})
@api_view(["POST"])
@authentication_classes([])
@permission_classes([])
def saved(request: Request, key: str) -> Response:
    """A run has this address in GPUPORTAL_SAVED_URL. It takes no token."""
    note_save(signed_key=key)
    return Response(status=status.HTTP_204_NO_CONTENT)
