"""The page that takes a pipeline's YAML. It reads it as the terminal does, and checks it as the API does."""

from django import forms
from django.contrib import messages
from django.core.exceptions import PermissionDenied
from django.http import HttpResponse
from django.shortcuts import redirect

from gpuportal import limits
from gpuportal.cli.submitting.job_file import read_job_text
from gpuportal.cli.submitting.pipeline_file import steps_of
from gpuportal.client import Invalid
from gpuportal.client.connection import Json
from gpuportal.client.pipelines import expanded
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from gpuportal.core.web.pages import PageRequest, posted, refusal_on, render_form
from scheduling.api.pipelines import pipeline_in, pipeline_warnings
from scheduling.forms.job_fields import AS_CODE
from scheduling.models import Pipeline
from scheduling.pipelines.summary import summarise_pipelines
from scheduling.services import pipelines

EXAMPLE = """\
name: study
working_directory: ~/study
steps:
  prepare:
    command: python prepare.py
  train:
    after: prepare
    sweep: {LR: [0.1, 0.01], SEED: 1..3}
    max_running: 2
    command: python train.py --lr {LR}
  evaluate:
    after_any: train
    command: python evaluate.py"""


class PipelineForm(forms.Form):
    yaml = forms.CharField(
        label="Its steps, as YAML",
        max_length=limits.PASTED_PIPELINE_CHARACTERS,
        strip=False,
        widget=forms.Textarea(AS_CODE | {"rows": 18, "placeholder": EXAMPLE}),
        help_text="A step takes a job's fields, such as gpus. Those beside “steps” go for every step.",
    )


def submit_pipeline(request: PageRequest) -> HttpResponse:
    form = PipelineForm(posted(request))
    if form.is_valid():
        try:
            with refusal_on(form):
                pipeline = _submit(request.user, form.cleaned_data["yaml"])
                messages.success(request, f"Submitted {pipeline}.")
                for warning in pipeline_warnings(summarise_pipelines([pipeline])[0]):
                    messages.warning(request, warning)
                return redirect(pipeline)
        except (Invalid, PermissionDenied) as refusal:
            form.add_error(None, str(refusal))
    lead = "All of its steps are queued, or none. It is the file that “gpuportal run --file” takes."
    return render_form(request, form, title="Submit a pipeline", lead=lead, button="Submit", back="pipelines")


def _submit(actor: User, text: str) -> Pipeline:
    terms = read_job_text(text, "The pipeline")
    if "steps" not in terms:
        raise Refused("It has no “steps”. Each is a name, with that job's fields below it.")
    body = {"name": terms.get("name", ""), "steps": expanded(steps_of(terms), _without_snapshot)}
    return pipelines.submit_pipeline(actor=actor, **pipeline_in(body, actor))


def _without_snapshot(step: Json) -> Json:
    if step.pop("snapshot", False):
        raise Invalid("A browser cannot see your files to take a snapshot. Use “gpuportal run --file”.")
    return step
