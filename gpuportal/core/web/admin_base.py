"""Django's admin as a window on the data. It changes things only through the same services as the pages."""

from collections.abc import Callable
from typing import Any

from django import forms
from django.contrib import admin, messages
from django.contrib.admin.helpers import ActionForm
from django.core.exceptions import PermissionDenied
from django.db.models import QuerySet, URLField
from django.http import HttpRequest

from gpuportal.core.errors import Refused


class ReasonActionForm(ActionForm):
    reason = forms.CharField(required=False, widget=forms.TextInput({"size": 40}))


class ReadOnlyAdmin(admin.ModelAdmin):
    show_full_result_count = False
    list_per_page = 50
    formfield_overrides = {URLField: {"assume_scheme": "https"}}
    also_joined: list[str] = []
    # Fields that are too large to read for each row of a list.
    unlisted: list[str] = []

    def get_queryset(self, request: HttpRequest) -> QuerySet[Any]:
        # Django joins only the keys that cannot be null, and each other one would cost a query for each row.
        keys = [field.name for field in self.opts.fields if field.is_relation]
        return super().get_queryset(request).select_related(*keys, *self.also_joined).defer(*self.unlisted)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # Django takes any field as a filter in the address, which would give a secret away letter by letter.
        is_hidden = lookup.partition("__")[0] in (self.exclude or ())
        return not is_hidden and super().lookup_allowed(lookup, value, request)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        return False


def service_action(
    label: str, service: Callable[..., object], argument: str, *, with_reason: bool = False, **fixed: object
) -> Any:
    """An action that calls a service for each chosen row, as the administrator, and reports each refusal."""

    @admin.action(description=label)
    def action(model_admin: ReadOnlyAdmin, request: HttpRequest, rows: QuerySet[Any]) -> None:
        reason = {"reason": request.POST.get("reason", "")} if with_reason else {}
        done = 0
        for row in rows:
            try:
                service(actor=request.user, **{argument: row}, **reason, **fixed)
                done += 1
            except (Refused, PermissionDenied) as refusal:
                messages.error(request, f"{row}: {refusal}")
        if done:
            messages.success(request, f"{label}: done for {done}.")

    action.__name__ = label.lower().replace(" ", "_")
    return action
