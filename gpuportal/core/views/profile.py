"""A person's own pages: tokens and notifications."""

from django.conf import settings
from django.contrib import messages
from django.http import HttpResponse, HttpResponseRedirect
from django.shortcuts import get_object_or_404, redirect, render
from django.urls import reverse
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from gpuportal.core.services import notifications, tokens
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_on, render_form
from gpuportal.core.web.people_forms import TokenForm


@never_cache
def profile(request: PageRequest) -> HttpResponse:
    form, secret = TokenForm(posted(request)), ""
    if form.is_valid():
        with refusal_on(form):
            _, secret = tokens.create_token(actor=request.user, **form.cleaned_data)
            form = TokenForm()
    own_tokens = tokens.live_tokens().filter(user=request.user).order_by("-id")
    context = {
        "form": form,
        "secret": secret,
        "tokens": own_tokens,
        "has_provider": bool(settings.OIDC_ISSUER),
        "portal_url": settings.PORTAL_URL,
    }
    return render(request, "core/profile.html", context)


def terminal_login(request: PageRequest, digest: str) -> HttpResponse:
    form = TokenForm(posted(request), initial={"name": request.GET.get("name", "")[:100]})
    if form.is_valid():
        with refusal_on(form):
            tokens.accept_token(actor=request.user, digest=digest, **form.cleaned_data)
            messages.success(request, "Your terminal is signed in. You can go back to it.")
            return redirect("profile")
    lead = (
        "Go on only if you have just run “gpuportal login” yourself, and it printed this address. "
        "Whoever made the address will be able to act as you."
    )
    return render_form(request, form, title="Sign in a terminal", button="Sign it in", lead=lead)


@require_POST
def revoke_token(request: PageRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(request.user.tokens, pk=pk)
    tokens.revoke_token(actor=request.user, token=token)
    messages.success(request, f"Revoked “{token}”.")
    return redirect("profile")


@never_cache  # after Back, what was opened is no longer new
def notification_list(request: PageRequest) -> HttpResponse:
    if request.method == "POST":
        notifications.mark_all_read(actor=request.user)
        return redirect("notifications")
    page = page_of(request, request.user.notifications.exclude(text="").order_by("-id"))
    return render(request, "core/notifications.html", {"page": page})


def open_notification(request: PageRequest, pk: int) -> HttpResponse:
    notification = get_object_or_404(request.user.notifications, pk=pk)
    notifications.mark_read(actor=request.user, notification=notification)
    return HttpResponseRedirect(notification.link or reverse("notifications"))
