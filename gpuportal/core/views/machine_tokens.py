"""An administrator's page for the tokens of collectors and of Prometheus."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from gpuportal.core.models import MachineToken
from gpuportal.core.services import machine_tokens
from gpuportal.core.web.pages import PageRequest, posted, refusal_on
from gpuportal.core.web.people_forms import MachineTokenForm


@never_cache
def token_list(request: PageRequest) -> HttpResponse:
    machine_tokens.require_administrator(request.user)
    form, made, secret = MachineTokenForm(posted(request)), None, ""
    if form.is_valid():
        with refusal_on(form):
            made, secret = machine_tokens.create_machine_token(actor=request.user, **form.cleaned_data)
            form = MachineTokenForm()
    context = {
        "form": form,
        "made": made,
        "secret": secret,
        "portal_url": request.build_absolute_uri("/").rstrip("/"),
        "tokens": machine_tokens.live_machine_tokens().select_related("created_by").order_by("-id"),
    }
    return render(request, "core/machine_tokens.html", context)


@require_POST
def revoke(request: PageRequest, pk: int) -> HttpResponse:
    token = get_object_or_404(MachineToken, pk=pk)
    machine_tokens.revoke_machine_token(actor=request.user, token=token)
    messages.success(request, f"Revoked “{token}”.")
    return redirect("machine-tokens")
