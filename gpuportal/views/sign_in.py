"""Signing in, with one-click sign-ins in the demo."""

from typing import Any

from django.conf import settings
from django.contrib.auth import login
from django.contrib.auth.decorators import login_not_required
from django.contrib.auth.views import LoginView
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import get_object_or_404, redirect
from django.views.decorators.http import require_POST

from gpuportal.core.models import User
from gpuportal.core.services.people import has_administrator
from gpuportal.core.web.people_forms import SignInForm
from gpuportal.demo.cast import SIGN_INS


class SignIn(LoginView):
    template_name = "core/sign_in.html"
    form_class = SignInForm

    def get_context_data(self, **context: Any) -> dict[str, Any]:
        context["demo_sign_ins"] = SIGN_INS if settings.DEMO else []
        context["has_provider"] = bool(settings.OIDC_ISSUER)
        context["is_empty"] = not has_administrator()
        return super().get_context_data(**context)


@login_not_required
@require_POST
def demo_sign_in(request: HttpRequest, username: str) -> HttpResponse:
    if not settings.DEMO or username not in {person.username for person in SIGN_INS}:
        raise Http404
    # No password is safe only because these people can run nothing but the built-in jobs.
    login(request, get_object_or_404(User, username=username, is_superuser=False, is_trusted=False))
    return redirect(SignIn(request=request).get_success_url())
