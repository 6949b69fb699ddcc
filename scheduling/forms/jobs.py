"""Forms to submit and control a job."""

from typing import Any

from django import forms

from budgets import roles
from budgets.forms.fields import choose_if_only_one
from budgets.models import Account, Pool
from gpuportal.core.forms import DurationField, SubmissionKeyField
from gpuportal.core.models import User
from scheduling import built_in
from scheduling.models import Cluster, Job

FUNDING = [(True, "Funded"), (False, "Spare")]
SLICE_HELP = "Protected time: what the job needs to make progress worth keeping."
PRIORITY_HELP = "Higher goes first, inside this project only."


def funding_field() -> forms.Field:
    return forms.TypedChoiceField(
        label="Funding",
        choices=FUNDING,
        coerce=lambda text: text == "True",
        initial=True,
        widget=forms.RadioSelect,
        help_text="A funded run is charged and gets its slice. A spare run is free, and yields at any time.",
    )


class NamesField(forms.CharField):
    """Names separated by spaces or commas."""

    def to_python(self, value: Any) -> Any:
        return (super().to_python(value) or "").replace(",", " ").split()


class EnvironmentField(forms.CharField):
    """NAME=value lines."""

    def to_python(self, value: Any) -> Any:
        environment = {}
        for number, line in enumerate((super().to_python(value) or "").split("\n"), start=1):
            if not line.strip() or line.lstrip().startswith("#"):
                continue
            name, equals, text = line.strip().removeprefix("export ").partition("=")
            if not equals or "\0" in line:
                raise forms.ValidationError(f"Line {number} is not of the form NAME=value.")
            text = text.strip()
            is_quoted = len(text) > 1 and text[0] == text[-1] and text[0] in "'\""
            environment[name.strip()] = text[1:-1] if is_quoted else text
        return environment


class DraftForm(forms.Form):
    """All that bears on a job's cost and start."""

    project = forms.ModelChoiceField(Account.objects.none(), empty_label="Choose a project")
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    cluster = forms.ModelChoiceField(
        Cluster.objects.exclude(governed_since=None), required=False, empty_label="Any in the pool"
    )
    image = forms.CharField(
        required=False,
        widget=forms.TextInput({"class": "code", "spellcheck": "false"}),
        help_text="The container to run in. A job with an image runs on Kubernetes, and no other does.",
    )
    gpus = forms.IntegerField(label="GPUs", min_value=1, initial=1)
    gpus_per_node = forms.IntegerField(
        label="GPUs per node", min_value=0, required=False, help_text="If empty, it gets the fewest nodes."
    )
    slice_s = DurationField(label="Slice", help_text=SLICE_HELP)
    grace_s = DurationField(
        label="Grace", required=False, help_text="From the notice to SIGKILL: time to save."
    )
    funded = funding_field()
    resumable = forms.BooleanField(
        required=False, initial=True, help_text="When preempted, it returns to the queue and runs again."
    )
    priority = forms.IntegerField(required=False, help_text=PRIORITY_HELP)
    cpus_per_gpu = forms.IntegerField(label="CPUs per GPU", min_value=0, required=False)
    memory_gb_per_gpu = forms.FloatField(label="Memory per GPU, in GiB", min_value=0, required=False)
    labels = NamesField(label="Node labels", required=False, help_text="Only nodes that have all of these.")
    excluded_nodes = NamesField(required=False, help_text="Never on these nodes.")

    def __init__(self, *args: Any, user: User, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        choose_if_only_one(self.fields["project"], roles.own_projects(user))
        governed = list(Cluster.objects.exclude(governed_since=None))
        if not any(cluster.runs_images for cluster in governed):
            del self.fields["image"]
        if len(governed) == len({cluster.pool_id for cluster in governed}):
            del self.fields["cluster"]

    def options(self) -> dict[str, Any]:
        """What was filled in. The rest is left to the service's defaults."""
        return {name: value for name, value in self.cleaned_data.items() if value is not None}


class JobForm(DraftForm):
    name = forms.CharField(max_length=100, required=False)
    built_in = forms.ChoiceField(label="Built-in job", help_text="Small real processes that save and resume.")
    command = forms.CharField(
        widget=forms.Textarea(
            {"rows": 3, "class": "code", "placeholder": "python train.py", "spellcheck": "false"}
        ),
        help_text="Run by sh, with its GPUs in CUDA_VISIBLE_DEVICES.",
    )
    working_directory = forms.CharField(
        required=False,
        widget=forms.TextInput({"class": "code", "spellcheck": "false"}),
        help_text="A full path. If empty, the job gets a folder of its own.",
    )
    environment = EnvironmentField(
        required=False,
        widget=forms.Textarea(
            {"rows": 2, "class": "code", "placeholder": "NAME=value", "spellcheck": "false"}
        ),
        help_text="One on each line. The values are never shown again.",
    )
    notice_signal = forms.ChoiceField(
        label="Notice",
        choices=Job.Signal.choices,
        initial=Job.Signal.TERM,
        help_text="Choose the file alone under torchrun, which kills its workers 30 s after a SIGTERM.",
    )
    time_limit_s = DurationField(label="Time limit", required=False, help_text="Over all its runs together.")
    retries = forms.IntegerField(
        min_value=0, required=False, help_text="How often to run it again if it fails."
    )
    submission_key = SubmissionKeyField()

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if offered := built_in.on_offer():
            self.fields["built_in"].choices = [(key, job.label) for key, job in offered.items()]  # type: ignore[attr-defined]
            for name in ("command", "working_directory", "environment"):
                del self.fields[name]
        else:
            del self.fields["built_in"]

    def clean_command(self) -> str:
        # Browsers send CRLF, and sh would take the CR as part of each line.
        return self.cleaned_data["command"].replace("\r\n", "\n")

    def has_errors_in_more_options(self) -> bool:
        return any(field.errors for field in self.more_options())

    def more_options(self) -> list[forms.BoundField]:
        names = ["priority", "time_limit_s", "retries", "notice_signal"]
        names += ["cpus_per_gpu", "memory_gb_per_gpu", "labels", "excluded_nodes", "gpus_per_node", "cluster"]
        return [self[name] for name in names if name in self.fields]


class ChangeJobForm(forms.Form):
    slice_s = DurationField(label="Slice", help_text=SLICE_HELP)
    priority = forms.IntegerField(help_text=PRIORITY_HELP)
    funded = funding_field()


class ExtendForm(forms.Form):
    by_s = DurationField(
        label="Extend by", help_text="Granted unless a better claim or a drain waits for these GPUs."
    )


class LogForm(forms.Form):
    rank = forms.IntegerField(min_value=0, required=False)
    start = forms.IntegerField(min_value=0, max_value=2**62, required=False)
