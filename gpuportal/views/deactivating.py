"""The page that says what deactivating a person will do, before it is done."""

from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import get_object_or_404, redirect, render

from gpuportal.core.errors import require
from gpuportal.core.models import User
from gpuportal.core.services import people
from gpuportal.core.services.tokens import live_tokens
from gpuportal.core.web.pages import PageRequest, page_of, refusal_as_message
from scheduling.models import Job
from scheduling.views.queue import live_runs_of


def deactivate(request: PageRequest, pk: int) -> HttpResponse:
    require(request.user.is_superuser, "Only an administrator can change people.")
    person = get_object_or_404(User, pk=pk)
    if request.method == "POST":
        with refusal_as_message(request):
            people.change_person(actor=request.user, person=person, is_active=False)
            messages.success(request, f"{person} is deactivated.")
        return redirect("people")
    context = {
        "person": person,
        "tokens": live_tokens().filter(user=person).count(),
        "queued": person.jobs.filter(state__in=Job.QUEUED).count(),
        "page": page_of(request, live_runs_of(person.jobs.all())),
    }
    return render(request, "deactivate.html", context)
