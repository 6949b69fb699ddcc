"""Every field of a job reaches the job by every way in, and comes back out."""

import pytest

from gpuportal.cli import build_parser
from gpuportal.cli.submitting.job_file import KEYS
from gpuportal.job_spec import FIELDS, Type
from scheduling.forms.jobs import JobForm
from scheduling.models import Job

# These have tests of their own, since their values must be ones that exist.
OF_THE_LAB = {"built_in", "image", "cluster", "secrets", "labels", "excluded_nodes", "environment"}
OF_THE_LAB |= {"after", "after_any"}
PLAIN = [field for field in FIELDS if field.name not in OF_THE_LAB]
NEEDED = {"project": "vision", "pool": "h100", "command": "train"}


def example(field):
    """As the API takes it, and as it is stored."""
    if field.type is Type.DURATION:
        return "5m", 300
    if field.type is Type.SWITCH:
        value = not field.default
    elif field.choices:
        value = list(field.choices)[-1]
    else:
        value = field.default + 1 if field.bounds else "/an/example"
    return value, value


@pytest.mark.parametrize("field", FIELDS, ids=lambda field: field.name)
def test_it_has_its_yaml_key_its_flag_and_its_place_in_the_form(lab, field):
    flags = build_parser().parse_args(["run"])

    assert field.name in KEYS
    assert hasattr(flags, field.name) or field.type is Type.VARIABLES
    assert field.attribute in JobForm(user=lab.bob).fields or field.name in OF_THE_LAB


@pytest.mark.parametrize("field", PLAIN, ids=lambda field: field.name)
def test_the_api_stores_it_and_gives_it_back(lab, api, field):
    client, (sent, stored) = api(lab.bob), example(field)
    size = {"gpus": 0} if field.name in ("cpus", "memory_gb") else {}

    job = client.post("/api/v1/jobs/", NEEDED | size | {field.name: sent}).json()
    program = client.get(f"/api/v1/jobs/{job['id']}/program/").json()

    assert getattr(Job.objects.get(), field.attribute) == stored
    assert (program if field.is_private else job)[field.name] == sent
    assert (field.name in job) != field.is_private


def test_what_is_left_out_gets_the_portals_default(lab, api):
    api(lab.bob).post("/api/v1/jobs/", NEEDED)

    defaults = {field.attribute: field.default for field in FIELDS if field.default is not None}
    assert Job.objects.values(*defaults).get() == defaults
    assert (defaults["gpus"], defaults["funded"], defaults["notice_signal"]) == (1, True, "SIGTERM")
