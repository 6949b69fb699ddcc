"""Choosing what people and the lab's channel are told."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render

from gpuportal.core.errors import require
from gpuportal.core.models import Delivery, Notification, SiteSettings
from gpuportal.core.services import notifications
from gpuportal.core.web.pages import PageRequest, posted, refusal_on, render_form
from gpuportal.core.web.people_forms import PreferencesForm, SiteSettingsForm

FAILURES_SHOWN = 10


def preferences(request: PageRequest) -> HttpResponse:
    kinds = set(Notification.Kind.values)
    initial = {"email": request.user.email, "wanted": list(kinds - set(request.user.muted))}
    form = PreferencesForm(posted(request), initial=initial)
    if form.is_valid():
        with refusal_on(form):
            muted = kinds - set(form.cleaned_data["wanted"])
            notifications.set_preferences(actor=request.user, email=form.cleaned_data["email"], muted=muted)
            messages.success(request, "Saved.")
            return redirect("notifications")
    lead = "" if settings.SENDS_MAIL else "This portal has no mail server set, so you are told here only."
    return render_form(
        request, form, title="What you are told", button="Save", lead=lead, back="notifications"
    )


def site_settings(request: PageRequest) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can change the portal's settings.")
    form = SiteSettingsForm(posted(request), instance=SiteSettings.load())
    if form.is_valid():
        with refusal_on(form):
            notifications.change_site_settings(actor=request.user, **form.cleaned_data)
            messages.success(request, "Saved.")
            return redirect("site-settings")
    failures = Delivery.objects.exclude(error="").select_related("recipient").order_by("-id")[:FAILURES_SHOWN]
    context = {"form": form, "sends_mail": settings.SENDS_MAIL, "failures": failures}
    return render(request, "core/site_settings.html", context)
