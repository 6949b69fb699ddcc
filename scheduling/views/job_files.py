"""The folders that a person's ended jobs have left, and deleting them."""

from django import forms
from django.contrib import messages
from django.http import HttpResponse
from django.shortcuts import redirect, render
from django.template.defaultfilters import pluralize

from gpuportal.core.models import SiteSettings
from gpuportal.core.web.pages import PageRequest, page_of, refusal_as_message
from scheduling.models import Job
from scheduling.retention.listing import held_by, total_of
from scheduling.retention.summary import summaries_of
from scheduling.services.job_files import delete_files, files_to_delete

ROWS_PER_PAGE = 50


class ChosenJobsForm(forms.Form):
    job = forms.ModelMultipleChoiceField(Job.objects.all())


def job_files(request: PageRequest) -> HttpResponse:
    held = held_by(request.user)
    page = page_of(request, held.select_related("job__project"), size=ROWS_PER_PAGE)
    context = {
        "page": page,
        "summaries": summaries_of(list(page)),
        "total": total_of(held),
        "keep_days": SiteSettings.load().keep_checkpoints_days,
    }
    return render(request, "scheduling/job_files.html", context)


def delete_job_files(request: PageRequest) -> HttpResponse:
    """Shows what would go, and deletes it only when that page is sent."""
    form = ChosenJobsForm(request.POST if request.method == "POST" else request.GET)
    if len(form.data.getlist("job")) > ROWS_PER_PAGE or not form.is_valid():  # type: ignore[attr-defined]
        messages.error(request, f"Tick from 1 to {ROWS_PER_PAGE} jobs whose files are to be deleted.")
        return redirect("job-files")
    jobs = list(form.cleaned_data["job"].select_related("project").order_by("-id"))
    with refusal_as_message(request):
        if request.method != "POST":
            chosen = [files_to_delete(request.user, job) for job in jobs]
            context = {
                "summaries": summaries_of(chosen),
                "size_bytes": sum(files.size_bytes or 0 for files in chosen),
            }
            return render(request, "scheduling/delete_job_files.html", context)
        delete_files(actor=request.user, jobs=jobs)
        messages.success(request, f"The files of {len(jobs)} job{pluralize(len(jobs))} are being deleted.")
    return redirect("job-files")
