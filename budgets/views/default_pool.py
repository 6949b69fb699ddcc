"""The form for a project's default pool."""

from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect

from budgets import permissions
from budgets.forms.accounts import DefaultPoolForm
from budgets.models import Account
from budgets.services.default_pool import set_default_pool
from gpuportal.core.errors import require
from gpuportal.core.web.pages import PageRequest, posted, refusal_on, render_form


def choose(request: PageRequest, pk: int) -> HttpResponse:
    project = get_object_or_404(Account, pk=pk)
    require(
        permissions.may_organise(request.user, project), f"Only a manager of {project} can choose its pool."
    )
    form = DefaultPoolForm(posted(request), initial={"pool": project.default_pool_id})
    if form.is_valid():
        with refusal_on(form):
            return redirect(set_default_pool(actor=request.user, project=project, **form.cleaned_data))
    return render_form(request, form, title=f"Default pool of {project}", button="Save", back=project)
