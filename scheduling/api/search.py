"""The API route of the map's search."""

from drf_spectacular.utils import extend_schema
from rest_framework import serializers
from rest_framework.decorators import api_view
from rest_framework.request import Request
from rest_framework.response import Response

from gpuportal.core.api.inputs import Input, parsed
from scheduling.gpu_map.moments import Moment
from scheduling.gpu_map.search import LONGEST_TEXT, Search


class SearchInput(Input):
    q = serializers.CharField(max_length=LONGEST_TEXT)
    at = serializers.DateTimeField(required=False, help_text="Count the GPUs held at this past moment.")


class HitSerializer(serializers.Serializer):
    kind = serializers.CharField(help_text="node, gpu, person, project, job or outside.")
    id = serializers.IntegerField()
    title = serializers.CharField()
    detail = serializers.CharField()
    url = serializers.CharField(help_text="The path of its page, or empty.")
    exact = serializers.BooleanField(source="is_exact")
    gpus = serializers.DictField(child=serializers.IntegerField(), help_text="By pool, how many it holds.")


class FoundSerializer(serializers.Serializer):
    at = serializers.DateTimeField(source="moment.at")
    results = HitSerializer(source="hits", many=True)


@extend_schema(parameters=[SearchInput], responses=FoundSerializer)
@api_view(["GET"])
def search(request: Request) -> Response:
    """Nodes, GPUs, people, projects, jobs and outside work: a few of each, exact matches first."""
    asked = parsed(SearchInput, request.query_params.dict())
    return Response(FoundSerializer(Search(asked["q"], Moment.of(asked.get("at")))).data)
