"""What the job routes answer."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from gpuportal.core.api.inputs import DurationField
from scheduling.models import Job
from scheduling.reasons import stored_reason
from scheduling.run_stories import RunStory
from scheduling.waiting import Wait


class OutlookSerializer(serializers.Serializer):
    starts_at = serializers.DateTimeField(allow_null=True, help_text="Null if not before `looked_until`.")
    looked_until = serializers.DateTimeField()


class WaitSerializer(serializers.Serializer):
    sentence = serializers.CharField()
    place = serializers.IntegerField(allow_null=True)
    reason = serializers.SerializerMethodField(help_text="The planner's own reason and figures.")
    promised_at = serializers.DateTimeField(allow_null=True)
    outlook = OutlookSerializer(allow_null=True)

    def get_reason(self, wait: Wait) -> dict[str, Any] | None:
        return stored_reason(wait.reason) if wait.reason else None


class AlternativeSerializer(serializers.Serializer):
    change = serializers.CharField()
    outlook = OutlookSerializer(allow_null=True, help_text="Null until it is worked out: ask again shortly.")


class JobSerializer(serializers.ModelSerializer):
    """What everyone may see of a job. Needs `waits` in its context."""

    owner = serializers.CharField(source="owner.username")
    pool = serializers.CharField(source="pool.name")
    cluster = serializers.CharField(source="cluster.name", allow_null=True)
    project_path = serializers.CharField(source="project.path")
    slice = DurationField(source="slice_s")
    grace = DurationField(source="grace_s")
    time_limit = DurationField(source="time_limit_s", allow_null=True)
    wait = serializers.SerializerMethodField()

    class Meta:
        model = Job
        fields = [
            *("id", "name", "state", "owner", "project", "project_path", "pool", "cluster"),
            *("sweep", "submission_id", "terms_note"),
            *("gpus", "gpus_per_node", "cpus_per_gpu", "memory_gb_per_gpu", "labels", "excluded_nodes"),
            *("slice", "grace", "notice_signal", "funded", "resumable", "priority", "time_limit", "retries"),
            *("submitted_at", "ended_at", "exit_code", "note", "run_count", "wait"),
        ]

    @extend_schema_field(WaitSerializer(allow_null=True))
    def get_wait(self, job: Job) -> Any:
        wait = self.context["waits"].get(job.pk)
        return WaitSerializer(wait).data if wait else None


class ProgramSerializer(serializers.ModelSerializer):
    environment_names = serializers.SerializerMethodField(help_text="The values are never shown again.")

    class Meta:
        model = Job
        fields = ["image", "command", "built_in", "working_directory", "environment_names"]

    def get_environment_names(self, job: Job) -> list[str]:
        return sorted(job.environment)


class RunSerializer(serializers.Serializer):
    number = serializers.IntegerField(source="run.number")
    phase = serializers.CharField(source="run.phase")
    funded = serializers.BooleanField(source="run.funded")
    quick = serializers.BooleanField(source="run.quick")
    nodes = serializers.SerializerMethodField(help_text="GPUs by node, rank 0 first.")
    virtual = serializers.BooleanField(source="run.cluster.is_virtual")
    cluster = serializers.CharField(source="run.cluster.name")
    engine_run = serializers.CharField(source="run.engine_run", help_text="What its engine calls it.")
    attach_command = serializers.CharField(help_text="For a shell inside a live run, as its owner.")
    started_at = serializers.DateTimeField(source="run.started_at")
    slice_ends_at = serializers.DateTimeField(source="run.slice_ends_at")
    kill_at = serializers.DateTimeField(source="run.kill_at", allow_null=True)
    ended_at = serializers.DateTimeField(source="run.ended_at", allow_null=True)
    exit_code = serializers.IntegerField(source="run.exit_code", allow_null=True)
    failed_rank = serializers.IntegerField(allow_null=True, help_text="In a gang, the first to fail.")
    charged_gpu_seconds = serializers.IntegerField(source="charged")
    saved_at = serializers.DateTimeField(
        source="run.saved_at", allow_null=True, help_text="As the job reported."
    )
    at_risk_gpu_seconds = serializers.IntegerField(
        source="run.at_risk", help_text="Since then, or its start."
    )
    why_started = serializers.CharField()
    why_stopped = serializers.CharField()
    start_reason = serializers.JSONField(source="run.start_reason", allow_null=True)
    stop_reason = serializers.JSONField(source="run.stop_reason", allow_null=True)

    def get_nodes(self, story: RunStory) -> dict[str, int]:
        return {node.name: gpus for node, gpus in story.nodes}


class QuoteSerializer(serializers.Serializer):
    funded = serializers.BooleanField(source="draft.funded")
    slice_gpu_seconds = serializers.IntegerField(source="slice_cost")
    set_aside_gpu_seconds = serializers.IntegerField(source="draft.set_aside", help_text="Slice and grace.")
    free_gpu_seconds = serializers.IntegerField(source="free_balance")
    covered = serializers.BooleanField(source="is_covered", help_text="If false, it would run as spare.")
    outlook = OutlookSerializer(allow_null=True, help_text="Null until it is worked out: ask again shortly.")


class LogSerializer(serializers.Serializer):
    text = serializers.CharField()
    start = serializers.IntegerField()
    end = serializers.IntegerField(help_text="Pass this as `start` to get what follows.")
