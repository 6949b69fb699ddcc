"""Forms for on-call."""

from typing import Any

from django import forms

from scheduling.models import Node, Run


class MomentField(forms.DateTimeField):
    widget = forms.DateTimeInput({"type": "datetime-local"}, format="%Y-%m-%dT%H:%M")
    # Only ISO times, which is what a browser sends.
    input_formats = ["%Y-%m-%dT%H:%M"]


class ReasonForm(forms.Form):
    reason = forms.CharField(help_text="Everyone sees this.")


class DrainForm(forms.Form):
    reason = forms.CharField(help_text="Everyone sees this beside the node.")


class ResumeForm(forms.Form):
    repaired = forms.TypedChoiceField(
        label="Are its faulty GPUs repaired?",
        choices=[
            ("", "Choose"),
            ("yes", "Yes: give them out again"),
            ("no", "No: resume only its other GPUs"),
        ],
        coerce=lambda answer: answer == "yes",
        error_messages={"required": "It has a faulty GPU, so say whether that is repaired."},
    )
    faults_seen = forms.IntegerField(widget=forms.HiddenInput, required=False)

    def __init__(self, *args: Any, node: Node, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["faults_seen"].initial = node.fault_count
        if not node.faults:
            del self.fields["repaired"]
        elif node.is_closed_by_fault or not node.drained_at:
            self.fields["repaired"].choices = self.fields["repaired"].choices[:2]  # type: ignore[attr-defined]


class MaintenanceForm(ReasonForm):
    starts_at = MomentField(label="From")
    ends_at = MomentField(label="Until")
    nodes = forms.CharField(
        required=False,
        max_length=100_000,
        help_text="Such as n1, n2 or gpu[01-16]. If empty, the whole pool.",
    )
    field_order = ["starts_at", "ends_at", "nodes"]

    def clean_nodes(self) -> list[str] | None:
        return [self.cleaned_data["nodes"]] if self.cleaned_data["nodes"] else None


class EmergencyStopForm(ReasonForm):
    at_once = forms.BooleanField(
        label="Kill it at once", required=False, help_text="Without its grace, so it cannot save."
    )


class ReplaceNodeForm(ReasonForm):
    node = forms.ModelChoiceField(Node.objects.none(), empty_label="Choose the bad node")
    field_order = ["node"]

    def __init__(self, *args: Any, run: Run, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.fields["node"].queryset = run.nodes().order_by("name")  # type: ignore[attr-defined]
