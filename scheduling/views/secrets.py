"""A person's named secrets."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.debug import sensitive_post_parameters
from django.views.decorators.http import require_POST

from gpuportal.core.web.pages import PageRequest, posted, refusal_on
from scheduling.forms.secrets import SecretForm
from scheduling.services import secrets


@sensitive_post_parameters("value")
def secret_list(request: PageRequest) -> HttpResponse:
    form = SecretForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            secret = secrets.store_secret(actor=request.user, **form.cleaned_data)
            messages.success(request, f"Stored {secret}.")
            return redirect("secrets")
    context = {"form": form, "secrets": request.user.secrets.order_by("name")}
    return render(request, "scheduling/secrets.html", context)


@require_POST
def delete_secret(request: PageRequest, name: str) -> HttpResponse:
    secrets.delete_secret(actor=request.user, secret=get_object_or_404(request.user.secrets, name=name))
    messages.success(request, f"Deleted {name}.")
    return redirect("secrets")
