"""What the routes for jobs, sweeps and pipelines share: parents, progress, and submitting again."""

from collections.abc import Sequence
from typing import Any

from rest_framework import serializers

from gpuportal import limits
from gpuportal.core.api.inputs import IdField, Input, ListField
from scheduling.dependencies.next_tries import retry_warnings
from scheduling.dependencies.progress import STATUSES, Parent
from scheduling.models import CodeVersion, Job

STATUS_HELP = (
    "The first of these that any of its jobs has. `blocked` waits for a parent, and `stuck` for one that did "
    "not finish."
)


def status_field(source: str | None = None) -> serializers.Field:
    return serializers.ChoiceField(STATUSES, source=source, help_text=STATUS_HELP)


def statuses_field(source: str) -> serializers.Field:
    return serializers.DictField(
        child=serializers.IntegerField(), source=source, help_text="How many of its jobs have each status."
    )


class ParentSerializer(serializers.Serializer):
    job = serializers.SerializerMethodField(help_text="Its latest try. Null for a sweep.")
    sweep = serializers.IntegerField(source="dependency.parent_sweep_id", allow_null=True)
    name = serializers.CharField(source="progress.subject.name")
    status = status_field("progress.status")
    takes_any_end = serializers.BooleanField(
        source="dependency.takes_any_end", help_text="As in `after_any`."
    )
    waived = serializers.BooleanField(source="dependency.is_waived", help_text="By `stop-waiting`.")
    met = serializers.BooleanField(source="is_met")

    def get_job(self, parent: Parent) -> int | None:
        return None if parent.progress.is_sweep else parent.progress.subject.pk


class StopWaitingInput(Input):
    parent = serializers.CharField(required=False, help_text="Such as 12 or sweep:3. By default, all.")  # type: ignore[assignment]


class ResubmitInput(Input):
    snapshots = ListField(
        child=IdField(CodeVersion.objects.all()),
        max_length=limits.PIPELINE_STEPS,
        default=list,
        help_text="From `code-versions/`. Each takes the place of the snapshot of its directory, in the new "
        "jobs and in those of the sweep or pipeline that have not started.",
    )


class RetryInput(ResubmitInput):
    cancelled = serializers.BooleanField(default=False, help_text="Those that were cancelled too.")


class RetriedSerializer(serializers.Serializer):
    jobs = serializers.SerializerMethodField(
        help_text="The new jobs. Empty if there was none to submit again."
    )
    warnings = serializers.SerializerMethodField(help_text="Such as that they run their old snapshot.")

    def get_warnings(self, tries: dict[str, Any]) -> list[str]:
        return retry_warnings(tries["jobs"], have_new_snapshots=bool(tries["snapshots"]))

    def get_jobs(self, tries: dict[str, Sequence[Job]]) -> list[int]:
        return [job.pk for job in tries["jobs"]]
