"""Getting in: the first administrator, signing in, and choosing a password."""

from typing import Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth import login
from django.contrib.auth import views as auth_views
from django.contrib.auth.decorators import login_not_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.urls import reverse_lazy

from gpuportal.core.services import people
from gpuportal.core.services.password_links import link_tokens
from gpuportal.core.web.pages import posted, refusal_on, render_form
from gpuportal.core.web.people_forms import FirstAdministratorForm, ForgottenPasswordForm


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


@login_not_required
def forgotten_password(request: HttpRequest) -> HttpResponse:
    if not settings.SENDS_MAIL:
        messages.info(request, "This portal sends no mail. Ask an administrator for a password link.")
        return redirect("sign-in")
    form = ForgottenPasswordForm(posted(request))
    if form.is_valid():
        people.mail_reset_link(**form.cleaned_data)
        messages.success(request, "If the portal has a mail address for that person, a link is on its way.")
        return redirect("sign-in")
    return render_form(request, form, title="Reset your password", button="Mail me a link", back="sign-in")


class ChoosePassword(auth_views.PasswordResetConfirmView):
    template_name = "core/choose_password.html"
    success_url = reverse_lazy("home")
    token_generator = link_tokens

    def form_valid(self, form: Any) -> HttpResponse:
        self.post_reset_login = not people.why_groups_are_stale(form.user)
        is_first = not form.user.last_login
        response = super().form_valid(form)
        people.confirm_new_password(actor=form.user, is_first=is_first)
        messages.success(self.request, "Your password is saved.")
        return response


class ChangePassword(auth_views.PasswordChangeView):
    template_name = "form_page.html"
    success_url = reverse_lazy("profile")
    title = "Change your password"
    extra_context = {"button": "Change password"}

    def form_valid(self, form: Any) -> HttpResponse:
        response = super().form_valid(form)
        people.confirm_new_password(actor=form.user, is_first=False)
        messages.success(self.request, "Your password is changed, and your other browsers are signed out.")
        return response


choose_password = ChoosePassword.as_view()
change_password = ChangePassword.as_view()
