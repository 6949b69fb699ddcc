"""Searching jobs, and the list of those that have ended."""

import re

import pytest

from scheduling.services import jobs


def listed(page):
    return [int(number) for number in re.findall(r'<th scope="row"><a href="/jobs/(\d+)/"', page.text)]


@pytest.fixture
def ended(lab):
    """The ids of four jobs, the last to end first. Two ended in one instant, on the 2nd of March."""
    one, two, three, four = (lab.submit(lab.alice, name="tuning") for _ in range(4))
    for job, then in ((four, "1d"), (two, "0s"), (three, "1d"), (one, "0s")):
        jobs.cancel_job(actor=lab.alice, job=job)
        lab.sleep(then)
    return [one.pk, three.pk, two.pk, four.pk]


def test_a_search_finds_a_job_from_any_tab(lab, ended, browse):
    waiting, client = lab.submit(lab.alice, name="tuning"), browse(lab.alice)
    assert listed(client.get("/jobs/?search=tuning")) == [waiting.pk, *ended]
    from_failed = client.get("/jobs/ended/?search=tuning&state=failed").text
    assert "1 job in the queue of h100" in from_failed
    assert "4 jobs that ended in h100" in from_failed


def test_ended_jobs_are_sorted_by_their_end_and_filtered_by_day(lab, ended, browse, settings):
    client = browse(lab.alice)
    assert listed(client.get("/jobs/ended/")) == ended
    assert listed(client.get("/jobs/ended/?ended_from=2027-03-02&ended_to=2027-03-02")) == ended[1:3]
    assert listed(client.get("/jobs/ended/?ended_from=0001-01-01&ended_to=9999-12-31")) == ended
    assert "“yesterday” was ignored" in client.get("/jobs/ended/?ended_from=yesterday").text
    settings.TIME_ZONE = "Pacific/Honolulu"  # where 09:00 UTC is still the day before
    assert listed(client.get("/jobs/ended/?ended_from=2027-03-02")) == ended[:1]


def test_the_api_pages_through_ended_jobs_in_that_order(lab, ended, api):
    lab.submit(lab.alice)
    program, found, url = api(lab.alice), [], "/api/v1/jobs/?order=ended&limit=1"
    while url:
        answer = program.get(url).json()
        found, url = found + [job["id"] for job in answer["results"]], answer["next"]
    assert found == ended
    assert len(program.get("/api/v1/jobs/?ended_to=2027-03-02").json()["results"]) == 3
    assert program.get("/api/v1/jobs/?order=name").status_code == 400
