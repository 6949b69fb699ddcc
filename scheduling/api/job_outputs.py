"""What the job routes answer."""

from typing import Any

from drf_spectacular.utils import extend_schema_field
from rest_framework import serializers

from budgets.api.money import MoneySerializer
from gpuportal.core.api.inputs import DurationField
from gpuportal.job_spec import BY_NAME, FIELDS, Type
from scheduling.dependencies.declaring import parent_warnings
from scheduling.explanations.run_history import RunSummary
from scheduling.explanations.stored_reasons import stored_reason
from scheduling.explanations.waiting import Wait
from scheduling.jobs.running_out import budget_warning
from scheduling.jobs.waiting_for import WaitKind
from scheduling.models import Job, JobEvent
from scheduling.selectors.engine_ids import engine_id_of

from .code_versions import CodeVersionSerializer, RunCodeSerializer


class OutlookSerializer(serializers.Serializer):
    starts_at = serializers.DateTimeField(
        allow_null=True, help_text="The earliest that is likely. Null if not before `looked_until`."
    )
    latest_at = serializers.DateTimeField(
        allow_null=True,
        help_text="The latest that slices, protections and time limits allow, unless jobs that arrive later "
        "go first. Null if nothing bounds the wait.",
    )
    looked_until = serializers.DateTimeField()
    no_date_because = serializers.CharField(help_text="Such as that the pool is paused. Otherwise empty.")


class WaitsForSerializer(serializers.Serializer):
    kind = serializers.ChoiceField([kind.value for kind in WaitKind])
    subject = serializers.CharField(help_text="Such as the dependency, as Slurm writes it.")
    until = serializers.DateTimeField(allow_null=True)


class PoolWaitSerializer(serializers.Serializer):
    pool = serializers.CharField(source="pool.name", allow_null=True, help_text="Null unless it has several.")
    sentence = serializers.CharField()
    waits_for = WaitsForSerializer(allow_null=True, help_text="What keeps it out of the planner's line.")
    place = serializers.IntegerField(allow_null=True)
    reason = serializers.SerializerMethodField(help_text="The planner's own reason and figures.")
    promised_at = serializers.DateTimeField(allow_null=True)
    booking = serializers.IntegerField(
        source="booking_id", allow_null=True, help_text="Of its project, if one that is near could take it."
    )
    outlook = OutlookSerializer(allow_null=True)

    def get_reason(self, wait: Wait) -> dict[str, Any] | None:
        return stored_reason(wait.reason) if wait.reason else None


class WaitSerializer(PoolWaitSerializer):
    by_pool = PoolWaitSerializer(
        many=True, help_text="While it waits for GPUs in several pools. The other fields are of the soonest."
    )


class AlternativeSerializer(serializers.Serializer):
    change = serializers.CharField()
    outlook = OutlookSerializer(allow_null=True, help_text="Null until it is worked out: ask again shortly.")


class _JobFields(serializers.ModelSerializer):
    def build_unknown_field(self, field_name: str, model_class: Any) -> Any:
        """The model has a duration under another name, in seconds."""
        field = BY_NAME[field_name]
        return DurationField, {"source": field.attribute, "allow_null": field.is_optional}


class JobSerializer(_JobFields):
    """What everyone may see of a job. Its context needs `waits`, `readable`, `starting` and `engine_runs`."""

    owner = serializers.CharField(source="owner.username")
    pool = serializers.CharField(source="pool.name", help_text="Of several, where it last ran or was placed.")
    pools = serializers.ListField(child=serializers.CharField(), help_text="All that it names, in order.")
    cluster = serializers.CharField(source="cluster.name", allow_null=True)
    project_path = serializers.CharField(source="project.path")
    uninterrupted = serializers.BooleanField(source="protection.is_uninterrupted", help_text="Its next run.")
    protected_for = DurationField(source="protection.seconds", help_text="Its next run, while it is funded.")
    excluded_nodes = serializers.JSONField(source="all_excluded_nodes")
    note = serializers.SerializerMethodField(help_text="With the engine's words, if you may see its command.")
    wait = serializers.SerializerMethodField()
    is_starting = serializers.SerializerMethodField(help_text="It has GPUs, and is not yet seen to run.")
    code_changed = serializers.SerializerMethodField(
        help_text="One of its runs found that the code had changed."
    )
    engine_id = serializers.SerializerMethodField(
        help_text="Its number in Slurm: `submission_id`, or else that of the run that waits or runs there."
    )

    class Meta:
        model = Job
        fields = [
            *("id", "state", "is_starting", "owner", "project", "project_path", "pool", "pools"),
            *("first_try", "was_retried"),
            *("sweep", "submission_id", "engine_id", "terms_note"),
            *(field.name for field in FIELDS if not field.is_private),
            *("uninterrupted", "protected_for", "code_changed"),
            *("submitted_at", "ready_at", "ended_at", "exit_code", "note", "run_count", "wait"),
        ]
        extra_kwargs = {
            "first_try": {"help_text": "The job that did not finish, and whose place this one has taken."},
            "was_retried": {"help_text": "It did not finish, and another job has taken its place."},
            "ready_at": {"help_text": "When it stopped waiting for other jobs, if it had to."},
        }

    def get_is_starting(self, job: Job) -> bool:
        return job.pk in self.context["starting"]

    def get_code_changed(self, job: Job) -> bool:
        return job.pk in self.context.get("changed_code", ())

    def get_engine_id(self, job: Job) -> str:
        return engine_id_of(job, self.context["engine_runs"].get(job.pk, ""))

    def get_note(self, job: Job) -> str:
        return job.full_note if job.pk in self.context["readable"] else job.note

    @extend_schema_field(WaitSerializer(allow_null=True))
    def get_wait(self, job: Job) -> Any:
        wait = self.context["waits"].get(job.pk)
        return WaitSerializer(wait).data if wait else None


class SubmittedJobSerializer(JobSerializer):
    warnings = serializers.SerializerMethodField(help_text="Such as that the budget will not last.")

    class Meta(JobSerializer.Meta):
        fields = [*JobSerializer.Meta.fields, "warnings"]

    def get_warnings(self, job: Job) -> list[str]:
        return [*filter(None, [budget_warning(job)]), *parent_warnings(job)]


class EventSerializer(serializers.Serializer):
    at = serializers.DateTimeField(source="event.at")
    kind = serializers.ChoiceField(JobEvent.Kind.values, source="event.kind")
    old_state = serializers.CharField(source="event.old_state")
    new_state = serializers.CharField(source="event.new_state")
    run = serializers.IntegerField(source="event.run.number", allow_null=True)
    stop = serializers.CharField(source="event.stop", help_text="For a notice: why the run is stopped.")
    actor = serializers.CharField(
        source="event.actor.username", allow_null=True, help_text="Null for the portal."
    )
    text = serializers.CharField()


class ProgramSerializer(_JobFields):
    environment_names = serializers.ListField(
        child=serializers.CharField(), help_text="The values are never shown again."
    )
    secrets = serializers.ListField(child=serializers.CharField(), help_text="The names that it asks for.")
    code_version = CodeVersionSerializer(allow_null=True)

    class Meta:
        model = Job
        fields = [
            *(field.name for field in FIELDS if field.is_private and field.type is not Type.VARIABLES),
            "environment_names",
            "code_version",
        ]


class RunSerializer(serializers.Serializer):
    """Needs `may_read` in its context."""

    number = serializers.IntegerField(source="run.number")
    phase = serializers.CharField(source="run.phase")
    funded = serializers.BooleanField(source="run.funded")
    booking = serializers.IntegerField(
        source="run.booking_id", allow_null=True, help_text="That it runs in, or ended in."
    )
    quick = serializers.BooleanField(source="run.quick")
    uninterrupted = serializers.BooleanField(source="run.is_uninterrupted")
    nodes = serializers.SerializerMethodField(help_text="GPUs by node, rank 0 first.")
    cpus = serializers.IntegerField(source="run.cpus", help_text="What a run without GPUs was given.")
    memory_mb = serializers.IntegerField(source="run.memory_mb", help_text="Likewise.")
    virtual = serializers.BooleanField(source="run.cluster.is_virtual")
    pool = serializers.CharField(source="run.cluster.pool.name", help_text="Where it is charged.")
    cluster = serializers.CharField(source="run.cluster.name")
    engine_run = serializers.CharField(source="run.engine_run", help_text="What its engine calls it.")
    attach_command = serializers.CharField(help_text="For a shell inside a live run, as its owner.")
    started_at = serializers.DateTimeField(source="run.started_at")
    slice_ends_at = serializers.DateTimeField(source="run.slice_ends_at", help_text="Or its protection.")
    kill_at = serializers.DateTimeField(source="run.kill_at", allow_null=True)
    ended_at = serializers.DateTimeField(source="run.ended_at", allow_null=True)
    exit_code = serializers.IntegerField(source="run.exit_code", allow_null=True)
    exit_meaning = serializers.CharField(help_text="Such as the signal that killed it. Usually empty.")
    failed_rank = serializers.IntegerField(allow_null=True, help_text="In a gang, the first to fail.")
    charged_gpu_seconds = serializers.IntegerField(source="charged")
    cost = MoneySerializer(allow_null=True, help_text="Of the charge. Null without a price.")
    refunded_gpu_seconds = serializers.IntegerField(source="refunded", help_text="No part of the charge.")
    booked_gpu_seconds = serializers.IntegerField(source="booked", help_text="Likewise: bookings have paid.")
    saved_at = serializers.DateTimeField(
        source="run.saved_at", allow_null=True, help_text="As the job reported."
    )
    folder_changed = serializers.BooleanField(
        source="run.saved", allow_null=True, help_text="Its checkpoint folder. Null while that is unknown."
    )
    at_risk_gpu_seconds = serializers.IntegerField(
        source="run.at_risk", help_text="Since then, or its start."
    )
    thrown_away = DurationField(source="run.thrown_away_s", help_text="The work that a preemption undid.")
    code = serializers.SerializerMethodField(help_text="What it found. Null unless you may see its command.")
    why_started = serializers.CharField()
    awaited = serializers.SerializerMethodField(help_text="While it is starting, in its engine's words.")
    why_stopped = serializers.SerializerMethodField()
    start_reason = serializers.JSONField(source="run.start_reason", allow_null=True)
    stop_reason = serializers.JSONField(source="run.stop_reason", allow_null=True)

    def get_awaited(self, summary: RunSummary) -> str:
        run = summary.run
        return run.awaited if self.context["may_read"] and not (run.launched or run.ended_at) else ""

    def get_why_stopped(self, summary: RunSummary) -> str:
        return summary.why_stopped_in_full if self.context["may_read"] else summary.why_stopped

    @extend_schema_field(RunCodeSerializer(allow_null=True))
    def get_code(self, summary: RunSummary) -> Any:
        return RunCodeSerializer(summary.code).data if summary.code and self.context["may_read"] else None

    def get_nodes(self, summary: RunSummary) -> dict[str, int]:
        return {node.name: gpus for node, gpus in summary.nodes}


class ChoiceSerializer(serializers.Serializer):
    uninterrupted = serializers.BooleanField(source="draft.protection.is_uninterrupted")
    protected_for = DurationField(source="draft.protection.seconds")
    outlook = OutlookSerializer(allow_null=True, help_text="Null until it is worked out: ask again shortly.")


class PoolQuoteSerializer(ChoiceSerializer):
    pool = serializers.CharField(source="draft.pool.name")
    gpus = serializers.IntegerField(source="draft.gpus")
    cpus = serializers.IntegerField(source="draft.cpus", help_text="For a job with 0 GPUs.")
    time_limit = DurationField(source="draft.time_limit_s", allow_null=True)
    funded = serializers.BooleanField(source="draft.funded")
    slice_gpu_seconds = serializers.IntegerField(source="protected_cost", help_text="For `protected_for`.")
    cost = MoneySerializer(
        allow_null=True, help_text="Of `slice_gpu_seconds`. Null if spare, or without a price."
    )
    set_aside_gpu_seconds = serializers.IntegerField(
        source="draft.set_aside", help_text="What the budget must cover at its start."
    )
    free_gpu_seconds = serializers.IntegerField(source="free_balance")
    covered = serializers.BooleanField(source="is_covered", help_text="If false, it would run as spare.")
    warning = serializers.CharField(help_text="If the budget will not last for an uninterrupted job.")
    booking = serializers.IntegerField(
        source="booking.pk", allow_null=True, help_text="That it would run in now, at no further cost."
    )
    booking_note = serializers.CharField(
        source="prospect.sentence", default="", help_text="What its project's bookings mean for it."
    )
    other_way = ChoiceSerializer(allow_null=True, help_text="Sliced if it is uninterrupted, and the reverse.")


class QuoteSerializer(PoolQuoteSerializer):
    by_pool = PoolQuoteSerializer(
        many=True, help_text="With several pools. The other fields are of the soonest."
    )


class LogSerializer(serializers.Serializer):
    text = serializers.CharField()
    start = serializers.IntegerField()
    end = serializers.IntegerField(help_text="Pass this as `start` to get what follows.")
