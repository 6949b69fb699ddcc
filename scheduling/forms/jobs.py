"""Forms to submit and control a job."""

from typing import Any

from django import forms

from budgets import permissions
from budgets.forms.fields import choose_if_only_one
from budgets.models import Account, Pool
from gpuportal import limits
from gpuportal.core.models import User
from gpuportal.core.web.forms import DurationField
from gpuportal.job_spec import BY_NAME, FIELDS
from scheduling.jobs import built_in
from scheduling.models import Cluster

from .job_fields import form_fields
from .snapshots import SnapshotField, latest_snapshots

FUNDING = [(True, "Funded"), (False, "Spare")]
UNINTERRUPTED, SLICED = "uninterrupted", "sliced"
INTERRUPTION = [
    (UNINTERRUPTED, "No. Run it uninterrupted, to its end or its time limit."),
    (SLICED, "Yes, it saves and resumes. It may then start sooner, and on more idle GPUs."),
]
# The page places these itself. Any other field is under "More options".
IN_SIGHT = {
    *("project", "pool", "pool_2", "name"),
    *("built_in", "image", "command", "working_directory", "environment"),
    *("secrets", "gpus", "cpus", "memory_gb", "time_limit_s", "funded", "interruption", "slice_s"),
    "session",
}


def funding_field() -> forms.Field:
    return forms.TypedChoiceField(
        label=BY_NAME["funded"].label,
        choices=FUNDING,
        coerce=lambda text: text == "True",
        initial=BY_NAME["funded"].default,
        widget=forms.RadioSelect,
        help_text=BY_NAME["funded"].help,
    )


def _other_pool_field(place: int) -> forms.Field:
    is_second = place == 2
    return forms.ModelChoiceField(
        Pool.objects.all(),
        label="Or else in" if is_second else f"Pool, choice {place}",
        help_text="It starts in whichever pool can first, and is charged there." if is_second else "",
        empty_label="No other pool",
        required=False,
    )


class DraftForm(forms.Form):
    """All that bears on a job's cost and start."""

    job_fields = [
        field for field in FIELDS if field.is_planned or field.name in ("session", "after", "after_any")
    ]

    project = forms.ModelChoiceField(Account.objects.none(), empty_label="Choose a project")
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    interruption = forms.ChoiceField(
        label="May it be interrupted?",
        choices=INTERRUPTION,
        initial=UNINTERRUPTED,
        required=False,
        widget=forms.RadioSelect,
    )
    saves_elsewhere = forms.BooleanField(
        label="It saves outside its checkpoint folder",
        required=False,
        help_text="The portal then takes an exit with 0 after a notice for a save, and does not ask you.",
    )

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields = form_fields(self.job_fields) | {"funded": funding_field()} | self.fields
        self.fields["gpus"].required = True
        self.fields["session"].required = False
        choose_if_only_one(self.fields["project"], permissions.own_projects(user))
        governed = list(Cluster.objects.exclude(governed_since=None))
        if not any(cluster.kind.runs_images for cluster in governed):
            del self.fields["image"]
        if len(governed) == len({cluster.pool_id for cluster in governed}):
            del self.fields["cluster"]
        count = min(len({cluster.pool_id for cluster in governed}), limits.POOLS_OF_A_JOB)
        self._other_pools = {f"pool_{place}": _other_pool_field(place) for place in range(2, count + 1)}
        self.fields |= self._other_pools

    def clean(self) -> None:
        interruption = self.cleaned_data.get("interruption")
        if interruption == UNINTERRUPTED:
            self.errors.pop("slice_s", None)  # it is out of sight
        elif interruption == SLICED and not (self.cleaned_data.get("slice_s") or "slice_s" in self.errors):
            self.add_error("slice_s", "Give the slice, such as 2h.")

    def options(self) -> dict[str, Any]:
        """What was filled in. The rest is left to the service's defaults."""
        options = {name: value for name, value in self.cleaned_data.items() if value is not None}
        others = [options.pop(name) for name in self._other_pools if name in options]
        options["pool"] = list(dict.fromkeys([options["pool"], *others]))
        options["session"] = options.get("session") or BY_NAME["session"].default
        if options.pop("interruption") == UNINTERRUPTED:
            options.pop("slice_s", None)
        if options["gpus"]:  # they are out of sight
            options.pop("cpus", None)
            options.pop("memory_gb", None)
        # The box is ticked from the start, so it says nothing about the script.
        if not options.pop("saves_elsewhere") and options["resumable"]:
            del options["resumable"]
        return options


class JobForm(DraftForm):
    job_fields = FIELDS

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, user=user, **kwargs)
        if offered := built_in.on_offer():
            self._offer("built_in", forms.ChoiceField, {key: job.label for key, job in offered.items()})
            for name in ("command", "session", "working_directory", "environment", "secrets", "record_code"):
                del self.fields[name]
        else:
            stored = {name: name for name in user.secrets.order_by("name").values_list("name", flat=True)}
            ticks = forms.CheckboxSelectMultiple
            self._offer("secrets", forms.MultipleChoiceField, stored, widget=ticks, required=False)
            del self.fields["built_in"]
            if snapshots := latest_snapshots(user):
                self.fields["code_version"] = SnapshotField(snapshots)

    def options(self) -> dict[str, Any]:
        options = super().options()
        if (version := options.get("code_version")) and not (
            options["working_directory"] or options.get("image")
        ):
            options["working_directory"] = version.working_directory  # where its data is
        return options

    def _offer(self, name: str, kind: type[forms.ChoiceField], choices: dict[str, str], **more: Any) -> None:
        self.fields[name] = kind(
            label=BY_NAME[name].label, help_text=BY_NAME[name].help, choices=choices, **more
        )

    def has_errors_in_more_options(self) -> bool:
        return any(field.errors for field in self.more_options())

    def more_options(self) -> list[forms.BoundField]:
        return [field for field in self if field.name not in IN_SIGHT]


class ChangeJobForm(forms.Form):
    def __init__(self, *args: Any, has_gpus: bool, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields = form_fields(field for field in FIELDS if field.is_changeable) | {
            "funded": funding_field()
        }
        if not has_gpus:
            del self.fields["funded"], self.fields["slice_s"]
        # Here an empty box means "none", which a number cannot be.
        for field in self.fields.values():
            field.required |= isinstance(field, forms.IntegerField)


class VariablesForm(forms.Form):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields = form_fields([BY_NAME["environment"]])


class ExtendForm(forms.Form):
    by_s = DurationField(
        label="Extend by", help_text="Granted unless a better claim or a drain waits for these GPUs."
    )


class LogForm(forms.Form):
    rank = forms.IntegerField(min_value=0, required=False)
    start = forms.IntegerField(min_value=0, max_value=2**62, required=False)
