"""What the job routes accept."""

from rest_framework import serializers

from budgets.api.fields import AccountField, PoolField
from gpuportal import limits
from gpuportal.core.api.inputs import DictField, DurationField, Input, ListField
from scheduling.models import Cluster, Job, Node


class VariationInput(Input):
    name = serializers.CharField(required=False, allow_blank=True)
    command = serializers.CharField(required=False, help_text="A line for sh.")
    environment = DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False), required=False
    )


class JobInput(VariationInput):
    project = AccountField()
    pool = PoolField()
    cluster = serializers.SlugRelatedField(
        "name", queryset=Cluster.objects.all(), required=False, help_text="Any that suits, by default."
    )
    image = serializers.CharField(required=False, allow_blank=True, help_text="For Kubernetes.")
    gpus = serializers.IntegerField()
    gpus_per_node = serializers.IntegerField(required=False, min_value=0)
    slice = DurationField(source="slice_s")
    grace = DurationField(source="grace_s", required=False)
    funded = serializers.BooleanField(required=False, help_text="False for a spare job. True by default.")
    resumable = serializers.BooleanField(required=False, help_text="True by default.")
    priority = serializers.IntegerField(required=False)
    cpus_per_gpu = serializers.IntegerField(required=False, min_value=0)
    memory_gb_per_gpu = serializers.FloatField(required=False, min_value=0)
    labels = ListField(child=serializers.CharField(max_length=253), required=False)
    excluded_nodes = ListField(child=serializers.CharField(max_length=253), required=False)
    built_in = serializers.CharField(required=False, help_text="In the demo, instead of a command.")
    working_directory = serializers.CharField(required=False, allow_blank=True)
    notice_signal = serializers.ChoiceField(Job.Signal.choices, required=False)
    time_limit = DurationField(source="time_limit_s", required=False, allow_null=True)
    retries = serializers.IntegerField(required=False, min_value=0)


class SweepInput(JobInput):
    variations = ListField(
        child=VariationInput(),
        max_length=limits.SWEEP_JOBS,
        help_text="One for each job. Its variables are added.",
    )


class JobChangeInput(Input):
    priority = serializers.IntegerField(required=False)
    slice = DurationField(source="slice_s", required=False)
    funded = serializers.BooleanField(required=False)


class ExtendInput(Input):
    by = DurationField(source="by_s")


class EmergencyStopInput(Input):
    reason = serializers.CharField()
    at_once = serializers.BooleanField(default=False, help_text="Without its grace.")


class ReplaceNodeInput(Input):
    node = serializers.PrimaryKeyRelatedField(queryset=Node.objects.all())
    reason = serializers.CharField()


class LogQuery(serializers.Serializer):
    run = serializers.IntegerField(required=False, min_value=1, help_text="The latest by default.")
    rank = serializers.IntegerField(default=0, min_value=0)
    start = serializers.IntegerField(
        required=False,
        min_value=0,
        max_value=2**62,
        help_text="A byte offset. The end of the log by default.",
    )
