"""The list of deputies, and the form that names one."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.views.decorators.http import require_POST

from budgets import permissions
from budgets.forms.delegating import DeputyForm
from budgets.models import Deputy
from budgets.services import deputies
from gpuportal.core.web.pages import PageRequest, page_of, posted, refusal_as_message, refusal_on


def deputy_list(request: PageRequest) -> HttpResponse:
    form = DeputyForm(posted(request))
    if form.is_valid():
        with refusal_on(form):
            deputy = deputies.name_deputy(actor=request.user, **form.cleaned_data)
            messages.success(request, f"{deputy.user} is your deputy, {deputy.period}.")
            return redirect("deputies")
    named = Deputy.objects.not_over().select_related("manager", "user")
    page = page_of(request, named.order_by("first_day", "id"))
    context = {
        "page": page,
        "rows": [(deputy, deputies.may_end(request.user, deputy)) for deputy in page],
        "groups": permissions.managed_groups(request.user),
        "form": form,
    }
    return render(request, "budgets/deputies.html", context)


@require_POST
def end(request: PageRequest, pk: int) -> HttpResponse:
    deputy = get_object_or_404(Deputy, pk=pk)
    with refusal_as_message(request):
        deputies.end_deputy(actor=request.user, deputy=deputy)
        messages.success(request, f"{deputy.user} no longer decides for {deputy.manager} on those days.")
    return redirect("deputies")
