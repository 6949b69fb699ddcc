"""Forms for the tree and its people."""

from typing import Any

from django import forms
from django.utils.html import format_html, format_html_join
from django.utils.safestring import SafeString

from budgets.models import Account, Membership, Pool
from gpuportal.core.models import User
from gpuportal.core.services.usernames import stored_spelling

from .fields import ChangeForm


def groups() -> Any:
    return Account.objects.filter(is_project=False, archived_at=None).order_by("path")


class AccountForm(forms.Form):
    name = forms.CharField(max_length=Account.LONGEST_NAME)
    is_project = forms.TypedChoiceField(
        label="Kind",
        choices=[(True, "Project"), (False, "Group of accounts")],
        coerce=lambda text: text == "True",
        initial=True,
        widget=forms.RadioSelect,
        help_text="A project has members and jobs. A group has managers, "
        "who divide its budget among its accounts.",
    )


class RenameForm(forms.Form):
    name = forms.CharField(max_length=Account.LONGEST_NAME)


class EngineAccountForm(forms.Form):
    engine_account = forms.CharField(
        label="Slurm account",
        max_length=Account.LONGEST_NAME,
        help_text="What sbatch --account and sacctmgr call it. Saving renames nothing in Slurm, and "
        "confirms that the account of this name is your lab's.",
    )


class MoveForm(ChangeForm):
    parent = forms.ModelChoiceField(
        groups(),
        label="New parent",
        empty_label="Choose a group",
        help_text="Its weight and its unspent hours move with it, and must fit there.",
    )
    with_budget = forms.BooleanField(
        label="Grant the new parent what this account brings",
        required=False,
        help_text="For a move into a group beside it, when the old parent has nothing else left to grant.",
    )
    leave_savings = forms.BooleanField(
        label="Leave saved hours behind",
        required=False,
        help_text="What it has beyond its weight times the time left goes back to the old parent.",
    )

    def __init__(self, *args: Any, account: Account, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        elsewhere = groups().exclude(pk=account.parent_id).exclude(lineage__startswith=account.lineage)
        self.fields["parent"].queryset = elsewhere  # type: ignore[attr-defined]


class DefaultPoolForm(forms.Form):
    pool = forms.ModelChoiceField(
        Pool.objects.all(),
        required=False,
        empty_label="None chosen",
        help_text="For its jobs that name no pool. If none is chosen, the only one in which it has hours.",
    )


class PersonInput(forms.TextInput):
    """A username. The browser suggests it from any part of it, or of the person's name."""

    def __init__(self) -> None:
        super().__init__({"list": "people", "autocomplete": "off", "placeholder": "Type a name"})

    def render(self, name: str, value: Any, attrs: Any = None, renderer: Any = None) -> SafeString:
        people = User.objects.filter(is_active=True).order_by("username").values_list("username", "full_name")
        options = format_html_join("", '<option value="{}">{}</option>', people)
        box = super().render(name, value, attrs, renderer)
        return format_html('{}<datalist id="people">{}</datalist>', box, options)


class PersonField(forms.ModelChoiceField):
    def to_python(self, value: Any) -> Any:
        return super().to_python(value and stored_spelling(value))


class MemberForm(forms.Form):
    user = PersonField(
        User.objects.filter(is_active=True),
        to_field_name="username",
        label="Person",
        widget=PersonInput(),
        error_messages={"invalid_choice": "No active person has the username %(value)s."},
    )
    role = forms.ChoiceField(choices=Membership.Role.choices)

    def __init__(self, *args: Any, account: Account, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if not account.is_project:
            self.fields["role"] = forms.ChoiceField(choices=[(Membership.Role.MANAGER, "Manager")])
