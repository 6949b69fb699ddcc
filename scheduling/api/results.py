"""The routes at which a run reports its results, and reads those of its parents."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers, status
from rest_framework.decorators import api_view, authentication_classes, permission_classes
from rest_framework.request import Request
from rest_framework.response import Response

from scheduling.dependencies.outputs import outputs_for
from scheduling.services.results import job_with_token, report_results

NUMBERS = {"type": "object", "additionalProperties": {"type": "number", "nullable": True}}


class OutputSerializer(serializers.Serializer):
    id = serializers.IntegerField()
    name = serializers.CharField()
    step = serializers.CharField(help_text="Its name in its pipeline, or empty.")
    checkpoint_dir = serializers.CharField(help_text="Empty if its cluster keeps none.")
    values = serializers.DictField(child=serializers.CharField(), help_text="In its sweep.")
    results = serializers.DictField(child=serializers.FloatField(allow_null=True))


@extend_schema(request={"application/json": NUMBERS}, responses={204: None})
@api_view(["POST"])
@authentication_classes([])
@permission_classes([])
def results(request: Request, key: str) -> Response:
    """A run has this address in GPUPORTAL_RESULTS_URL. It takes no token. Null stands for NaN."""
    report_results(token=key, numbers=request.data)
    return Response(status=status.HTTP_204_NO_CONTENT)


@extend_schema(responses=OutputSerializer(many=True))
@api_view(["GET"])
@authentication_classes([])
@permission_classes([])
def parents(request: Request, key: str) -> Response:
    """The job's parents that have finished. A run has this address in GPUPORTAL_PARENTS_URL."""
    return Response(OutputSerializer(outputs_for(job_with_token(key)), many=True).data)
