"""Forms to ask for, decide and release a booking."""

from typing import Any

from django import forms

from budgets import permissions
from budgets.accounting.booking_terms import BookingTerms
from budgets.forms.fields import ChangeForm, choose_if_only_one, text_field
from budgets.forms.requests import AnswerForm
from budgets.models import Account, Booking, Pool, Request
from gpuportal.core.models import User
from gpuportal.core.moments import as_typed
from scheduling.bookings.typed_times import with_times


def time_field(label: str, example: str, **options: Any) -> forms.CharField:
    widget = forms.TextInput({"placeholder": example, "autocomplete": "off"})
    return forms.CharField(label=label, widget=widget, **options)


def typed(terms: BookingTerms) -> dict[str, Any]:
    """To fill a form with."""
    return vars(terms) | {"starts_at": as_typed(terms.starts_at), "ends_at": as_typed(terms.ends_at)}


class TimesForm(ChangeForm):
    starts_at = time_field("From", "tue 9:00")
    ends_at = time_field("Until", "18:00, fri or 8h")
    # What the times narrow, if anything.
    within: BookingTerms | None = None

    def arguments(self) -> dict[str, Any]:
        """It raises `Refused` for a time that cannot be read."""
        return with_times(self.cleaned_data, self.within)


class BookingForm(TimesForm):
    """`subject` is the request that is edited, if there is one. It fixes the project and the pool."""

    project = forms.ModelChoiceField(Account.objects.none(), label="For", empty_label="Choose")
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    gpus = forms.IntegerField(label="GPUs", min_value=1)
    whole_nodes = forms.BooleanField(
        label="On whole nodes", required=False, help_text="For jobs that need all the GPUs of a node."
    )
    purpose = text_field(help_text="What the GPUs are for. Everyone in the lab can read this.")
    version = forms.IntegerField(required=False, widget=forms.HiddenInput)

    def __init__(self, *args: Any, user: User, subject: Request | None, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.subject = subject
        if subject is None:
            choose_if_only_one(self.fields["project"], permissions.own_projects(user))
            del self.fields["version"]
            return
        choose_if_only_one(self.fields["project"], Account.objects.filter(pk=subject.account_id))
        for name, value in {"project": subject.account, "pool": subject.pool}.items():
            self.initial[name], self.fields[name].disabled = value, True


class BookingFiguresForm(TimesForm):
    """What a manager would approve."""

    gpus = forms.IntegerField(label="GPUs", min_value=1)

    def __init__(self, *args: Any, asked: Request, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.within = asked.booking_terms
        self.initial = typed(self.within) | {"version": asked.version}


class BookingApprovalForm(BookingFiguresForm, AnswerForm):
    pass


class GiveBackForm(ChangeForm):
    reason = text_field(
        required=False, rows=2, help_text="The project's people are told. Everyone can read it."
    )
    version = forms.IntegerField(widget=forms.HiddenInput)

    def __init__(self, *args: Any, booking: Booking, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.initial = typed(booking.terms) | {"version": booking.version}


class CallOffForm(GiveBackForm):
    reason = text_field(rows=2, help_text="The project's people are told. Everyone can read it.")


class ShortenForm(GiveBackForm, TimesForm):
    def __init__(self, *args: Any, booking: Booking, **kwargs: Any) -> None:
        super().__init__(*args, booking=booking, **kwargs)
        self.within = booking.terms
        self.fields["starts_at"].disabled = booking.state != "upcoming"
