"""API routes for clusters, and for the work in them that the portal did not start."""

from typing import Any

from drf_spectacular.utils import extend_schema, extend_schema_field
from rest_framework import mixins, serializers, status, viewsets
from rest_framework.decorators import action
from rest_framework.response import Response

from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import DictField, Input, parsed
from scheduling.backends import registry
from scheduling.backends.protocol import Severity
from scheduling.filters import ClusterFilter, OutsideRunFilter
from scheduling.forms.clusters import MOST_DAYS
from scheduling.models import Cluster, OutsideJob, OutsideRun
from scheduling.selectors.outside_queue import OutsideJobFilter
from scheduling.selectors.outside_use import USUAL_DAYS, outside_use
from scheduling.services import clusters

OPTIONS_HELP = "The backend's own. The manual's page on each backend lists them."


class ClusterSerializer(serializers.ModelSerializer):
    pool = serializers.CharField(source="pool.name")
    governed = serializers.BooleanField(source="is_governed", help_text="False while it is only watched.")
    governed_accounts = serializers.ListField(
        child=serializers.CharField(), help_text="From the option `accounts`. Empty for all of them."
    )
    on_portal_host = serializers.BooleanField(
        source="kind.is_on_portal_host", help_text="Whether its jobs run on the portal's own machine."
    )
    runs_images = serializers.BooleanField(source="kind.runs_images", help_text="Its jobs name an image.")
    shell_tool = serializers.CharField(source="kind.shell_tool", help_text="What opens a session's shell.")
    options = serializers.SerializerMethodField(help_text="For administrators only.")

    class Meta:
        model = Cluster
        fields = [
            "name",
            "pool",
            "backend",
            "on_portal_host",
            "runs_images",
            "shell_tool",
            "governed",
            "governed_since",
            "governed_accounts",
            "handed_back",
            "fail_open",
            "fail_open_note",
            "observed_at",
            "error",
            "options",
        ]

    @extend_schema_field(serializers.DictField(allow_null=True))
    def get_options(self, cluster: Cluster) -> Any:
        return cluster.options if self.context["request"].user.is_superuser else None


class BackendField(serializers.ChoiceField):
    def __init__(self) -> None:
        super().__init__(registry.choices())


class ConnectionInput(Input):
    backend = BackendField()
    options = DictField(default=dict, help_text=OPTIONS_HELP)
    governed = serializers.BooleanField(default=False, help_text="False to watch it, and change nothing.")


class ClusterInput(ConnectionInput):
    name = serializers.SlugField(max_length=40)
    pool = serializers.SlugField(max_length=40, help_text="It is made if there is none of that name.")


class ClusterChangeInput(Input):
    options = DictField(required=False, help_text="Only those that change.")
    governed = serializers.BooleanField(required=False)


class FindingSerializer(serializers.Serializer):
    severity = serializers.ChoiceField(list(Severity))
    text = serializers.CharField()


class PeriodInput(Input):
    days = serializers.IntegerField(min_value=1, max_value=MOST_DAYS, default=USUAL_DAYS)


class OutsideUseSerializer(serializers.Serializer):
    owner = serializers.CharField()
    account = serializers.CharField()
    person = serializers.CharField(source="person.username", allow_null=True)
    project = serializers.CharField(source="project.path", allow_null=True)
    runs = serializers.IntegerField()
    gpu_seconds = serializers.IntegerField()


class ClusterViewSet(viewsets.ReadOnlyModelViewSet):
    queryset = Cluster.objects.select_related("pool")
    serializer_class = ClusterSerializer
    filterset_class = ClusterFilter
    lookup_field = "name"
    lookup_value_regex = "[-a-zA-Z0-9_]+"

    @extend_schema(request=ClusterInput)
    def create(self, request: ApiRequest) -> Response:
        """Add a cluster. It is refused if the connection check finds a problem."""
        cluster = clusters.add_cluster(actor=request.user, **parsed(ClusterInput, request.data))
        return Response(self.get_serializer(cluster).data, status.HTTP_201_CREATED)

    @extend_schema(request=ClusterChangeInput)
    def partial_update(self, request: ApiRequest, name: str) -> Response:
        changes = parsed(ClusterChangeInput, request.data)
        cluster = clusters.change_cluster(actor=request.user, cluster=self.get_object(), **changes)
        return Response(self.get_serializer(cluster).data)

    @extend_schema(request=ConnectionInput, responses=FindingSerializer(many=True))
    @action(detail=False, methods=["post"], pagination_class=None, url_path="check-connection")
    def check_connection(self, request: ApiRequest) -> Response:
        """Name what is wrong with a connection. Nothing is stored."""
        findings = clusters.check_connection(actor=request.user, **parsed(ConnectionInput, request.data))
        return Response(FindingSerializer(findings, many=True).data)

    @extend_schema(parameters=[PeriodInput], responses=OutsideUseSerializer(many=True))
    @action(detail=True, pagination_class=None, url_path="outside-use")
    def outside_use(self, request: ApiRequest, name: str) -> Response:
        """What work that the portal did not start has used, by owner and account."""
        uses = outside_use(self.get_object(), **parsed(PeriodInput, request.query_params))
        return Response(OutsideUseSerializer(uses, many=True).data)


class OutsideRunSerializer(serializers.ModelSerializer):
    cluster = serializers.CharField(source="cluster.name")

    class Meta:
        model = OutsideRun
        fields = ["id", "cluster", "name", "owner", "account", "gpus", "nodes", "started_at", "ended_at"]


class OutsideRunViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """Work that held GPUs without the portal having started it: all of a watched cluster's."""

    queryset = OutsideRun.objects.select_related("cluster")
    serializer_class = OutsideRunSerializer
    filterset_class = OutsideRunFilter


class OutsideJobSerializer(serializers.ModelSerializer):
    cluster = serializers.CharField(source="cluster.name")
    job_id = serializers.CharField(source="key", help_text="In Slurm, such as 1234 or 1234_[3-9].")
    gpus = serializers.IntegerField(help_text="Of each task. 0 if only Slurm can tell.")
    meaning = serializers.CharField(help_text="Of Slurm's `reason`, if it is a common one.")

    class Meta:
        model = OutsideJob
        fields = [
            *("cluster", "job_id", "name", "owner", "account"),
            *("gpus", "tasks", "submitted_at", "reason", "meaning"),
        ]


class OutsideJobViewSet(mixins.ListModelMixin, viewsets.GenericViewSet):
    """GPU jobs that wait for Slurm's own scheduling: all of a watched partition's."""

    queryset = OutsideJob.objects.select_related("cluster")
    serializer_class = OutsideJobSerializer
    filterset_class = OutsideJobFilter
