"""Forms for signing in, people, tokens and settings."""

from functools import partial
from typing import Any

from django import forms
from django.contrib.auth.forms import AuthenticationForm
from django.contrib.auth.password_validation import validate_password

from gpuportal.core.errors import Refused
from gpuportal.core.models import MachineToken, Notification, SiteSettings, User
from gpuportal.core.services.password_lockout import password_try
from gpuportal.core.services.people import DETAILS, why_groups_are_stale
from gpuportal.core.services.usernames import stored_spelling


class SignInForm(AuthenticationForm):
    error_messages = AuthenticationForm.error_messages | {
        "invalid_login": "The username or password is wrong."
    }

    def clean_username(self) -> str:
        return stored_spelling(self.cleaned_data["username"])

    def clean(self) -> dict[str, Any]:
        if self.errors or self.request is None:
            return self.cleaned_data
        try:
            with password_try(self.request, self.cleaned_data["username"]):
                return super().clean()
        except Refused as refusal:
            raise forms.ValidationError(str(refusal)) from refusal

    def confirm_login_allowed(self, user: Any) -> None:
        super().confirm_login_allowed(user)
        if cause := why_groups_are_stale(user):
            raise forms.ValidationError(cause)


class ForgottenPasswordForm(forms.Form):
    who = forms.CharField(label="Your username or mail address", max_length=254)


class FirstAdministratorForm(forms.Form):
    username = forms.CharField(max_length=150, widget=forms.TextInput({"autocomplete": "username"}))
    full_name = forms.CharField(max_length=150, required=False)
    password = forms.CharField(
        strip=False,
        validators=[validate_password],
        widget=forms.PasswordInput({"autocomplete": "new-password"}),
        help_text="At least 8 characters.",
    )


class PersonForm(forms.ModelForm):
    class Meta:
        model = User
        fields = DETAILS
        labels = {"is_superuser": "Administrator", "is_active": "Active"}
        help_texts = {
            "is_superuser": "Manages pools, people and the tree of accounts.",
            "is_active": "Untick it to shut them out. You first see what will become of their jobs.",
        }


class NewPersonForm(PersonForm):
    class Meta(PersonForm.Meta):
        fields = ["username", *(field for field in DETAILS if field != "is_active")]  # type: ignore[assignment]
        help_texts = PersonForm.Meta.help_texts | {"username": ""}


class TokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Where you will use it, such as “laptop”.")
    days = forms.IntegerField(label="Days until it expires", initial=90)
    read_only = forms.BooleanField(required=False)


class MachineTokenForm(forms.Form):
    name = forms.CharField(max_length=100, help_text="Where it is used, such as “H100 nodes”.")
    scope = forms.ChoiceField(label="All that it may do", choices=MachineToken.Scope.choices)


class PreferencesForm(forms.Form):
    email = forms.EmailField(label="Your mail address", required=False)
    wanted = forms.MultipleChoiceField(
        label="Tell me when",
        choices=Notification.Kind.choices,
        widget=forms.CheckboxSelectMultiple,
        required=False,
        help_text="What you untick is not mailed, and is listed among your notifications as already read.",
    )


class SiteSettingsForm(forms.ModelForm):
    class Meta:
        model = SiteSettings
        fields = SiteSettings.CHANGEABLE
        field_classes = {"webhook_url": partial(forms.URLField, assume_scheme="https")}
