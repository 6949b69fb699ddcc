"""What the job routes accept."""

from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from budgets.api.fields import AccountField, PoolsField
from budgets.selectors.default_project import require_default_project
from gpuportal import job_spec, limits
from gpuportal.core.api.authentication import ApiRequest
from gpuportal.core.api.inputs import DictField, DurationField, IdField, Input, ListField, parsed
from gpuportal.core.models import User
from gpuportal.job_spec import Type
from scheduling.models import Cluster, CodeVersion, Node


def _api_field(field: job_spec.Field) -> serializers.Field:
    """The model checks bounds, so that every way in gives the same refusal."""
    shared: dict[str, Any] = {"required": False, "help_text": field.help or None}
    match field.type:
        case Type.TEXT | Type.SCRIPT:
            return serializers.CharField(allow_blank=True, **shared)
        case Type.WHOLE_NUMBER:
            return serializers.IntegerField(**shared)
        case Type.NUMBER:
            return serializers.FloatField(**shared)
        case Type.DURATION:
            return DurationField(source=field.attribute, allow_null=field.is_optional, **shared)
        case Type.SWITCH:
            return serializers.BooleanField(**shared)
        case Type.CHOICE:
            return serializers.ChoiceField(list((field.choices or {}).items()), **shared)
        case Type.NAMES:
            return ListField(
                child=serializers.CharField(max_length=field.longest or limits.TEXT_CHARACTERS), **shared
            )
        case Type.VARIABLES:
            return DictField(child=serializers.CharField(allow_blank=True, trim_whitespace=False), **shared)
        case Type.CLUSTER:
            return serializers.SlugRelatedField("name", queryset=Cluster.objects.all(), **shared)


class _FromSpec(Input):
    job_fields: Sequence[job_spec.Field]

    def get_fields(self) -> dict[str, serializers.Field]:
        # All are optional, and a call names few. Making the rest would cost more than parsing it.
        sent = getattr(self, "initial_data", None)
        wanted = [field for field in self.job_fields if not isinstance(sent, dict) or field.name in sent]
        return super().get_fields() | {field.name: _api_field(field) for field in wanted}


class VariationInput(_FromSpec):
    job_fields = [field for field in job_spec.FIELDS if field.varies]
    values = DictField(
        child=serializers.CharField(allow_blank=True, trim_whitespace=False),
        required=False,
        help_text="Variables that the sweep's results are shown by. A credential is not shown.",
    )


class JobInput(_FromSpec):
    """Saying that it is `resumable` also makes an exit with 0 after a notice a preemption."""

    job_fields = job_spec.FIELDS
    project = AccountField(required=False, help_text="By default, your default project or your only one.")
    code_version = IdField(CodeVersion.objects.all(), required=False, help_text="From `code-versions/`.")
    pool = PoolsField(
        required=False,
        help_text="With several, it starts in whichever can first, preferring the earlier. "
        "By default, the project's default pool.",
    )


def variations_field(*, required: bool) -> serializers.Field:
    help_text = "One for each job. Its variables are added."
    return ListField(
        child=VariationInput(), max_length=limits.SWEEP_JOBS, required=required, help_text=help_text
    )


def max_running_field(*, required: bool) -> serializers.Field:
    help_text = "How many of a sweep's jobs may run at a time. Null for any number."
    return serializers.IntegerField(required=required, allow_null=True, help_text=help_text)


class SweepInput(JobInput):
    variations = variations_field(required=True)
    max_running = max_running_field(required=False)


def terms_in(request: ApiRequest, kind: type[JobInput] = JobInput) -> dict[str, Any]:
    return with_project(parsed(kind, request.data), request.user)


def with_project(terms: dict[str, Any], user: User) -> dict[str, Any]:
    return terms if "project" in terms else terms | {"project": require_default_project(user)}


class JobChangeInput(_FromSpec):
    job_fields = [field for field in job_spec.FIELDS if field.is_changeable]


class VariablesInput(Input):
    environment = DictField(child=serializers.CharField(allow_blank=True, trim_whitespace=False))


class ExtendInput(Input):
    by = DurationField(source="by_s")


class EmergencyStopInput(Input):
    reason = serializers.CharField()
    at_once = serializers.BooleanField(default=False, help_text="Without its grace.")


class ReplaceNodeInput(Input):
    node = IdField(Node.objects.all())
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
