"""Getting in: the first administrator, signing in, and choosing a password."""

from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy

from gpuportal.core import people
from gpuportal.core.forms import FirstAdministratorForm
from gpuportal.core.pages import posted, refusal_on


@login_not_required
def welcome(request: HttpRequest, key: str) -> HttpResponse:
    if people.has_administrator():
        return redirect("home")
    if not people.is_welcome_key(key):
        messages.error(request, "That link is not valid any more. Start the portal again for a new one.")
        return redirect("sign-in")
    form = FirstAdministratorForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            login(request, people.create_first_administrator(**form.cleaned_data))
            return redirect("home")
    return render(request, "core/welcome.html", {"form": form})


choose_password = auth_views.PasswordResetConfirmView.as_view(
    template_name="core/choose_password.html", post_reset_login=True, success_url=reverse_lazy("home")
)
change_password = auth_views.PasswordChangeView.as_view(
    template_name="form_page.html",
    success_url=reverse_lazy("profile"),
    extra_context={"title": "Change your password", "button": "Change password"},
)
