"""The search boxes of the lists of jobs and of people, which the API shares."""

import pytest

from gpuportal.core.services import people
from scheduling.services.jobs import cancel_job


@pytest.mark.parametrize("text", ["DEPTH", "bob", "visi", "#{number}", "{number}"])
def test_a_job_is_found_by_its_name_owner_project_or_number(lab, browse, api, text):
    lab.submit(lab.alice, name="other")
    job = lab.submit(lab.bob, name="depth")
    asked = {"search": text.format(number=job.pk)}

    queue = browse(lab.alice).get("/jobs/", asked).text
    assert "depth (#" in queue
    assert "other (#" not in queue
    assert [each["id"] for each in api(lab.alice).get("/api/v1/jobs/", asked).json()["results"]] == [job.pk]


def test_ended_jobs_are_searched_too_and_can_be_only_the_failed(lab, browse):
    lab.fund_halves()
    lab.cluster.exit(lab.start(lab.alice, name="broken"), 1)
    cancel_job(actor=lab.alice, job=lab.submit(lab.alice, name="mistyped"))
    lab.dispatch()

    def listed(**asked):
        page = browse(lab.alice).get("/jobs/ended/", asked).text
        return [name for name in ("broken", "mistyped") if f"{name} (#" in page]

    assert listed() == ["broken", "mistyped"]
    assert listed(state="failed") == ["broken"]
    assert listed(search="typed") == ["mistyped"]


@pytest.mark.parametrize("text", ["AMI", "okafor", "@example.net"])
def test_a_person_is_found_by_username_name_or_address(lab, browse, api, text):
    people.change_person(actor=lab.director, person=lab.amir, full_name="A. Okafor", email="a@example.net")

    page = browse(lab.director).get("/people/", {"search": text})
    assert list(page.context["page"]) == [lab.amir]
    found = api(lab.director).get("/api/v1/people/", {"search": text}).json()["results"]
    assert [each["username"] for each in found] == ["amir"]
