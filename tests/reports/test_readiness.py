"""What governing a watched partition would change."""

from dataclasses import replace

import pytest
from django.urls import reverse

from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.services import people
from metrics.models import Readiness
from metrics.readiness import assessing, last_weeks
from scheduling.backends.submissions import Intake
from scheduling.models import Cluster, Job
from scheduling.services import clusters
from tests.fake_cluster import submission
from tests.lab import HOUR

ROUTE = "/api/v1/clusters/h100/readiness/"


def row(job_id, user="carol", account="chat", *, gpus=16, eligible, start, end, state="COMPLETED"):
    """As sacct prints it. Times are hours ago."""
    times = [
        clock.to_seconds(clock.now()) - int(ago * HOUR) if ago else "Unknown"
        for ago in (eligible, start, end)
    ]
    cells = job_id, user, account, *times, state, int((start - end) * HOUR), "00:00:00", 2880
    return "|".join(map(str, [*cells, f"billing=1,cpu=1,gres/gpu={gpus},mem=100M,node=2"]))


@pytest.fixture
def assess(lab, cluster, tmp_path):
    """The lab's cluster becomes a watched partition. alice is carol there, and bob is dan."""
    people.change_person(actor=lab.director, person=lab.alice, unix_account="carol")
    people.change_person(actor=lab.director, person=lab.bob, unix_account="dan")
    options = {"partition": "gpu", "slurm_conf": "/none", "bin_dir": str(tmp_path)}
    Cluster.objects.update(backend="slurm", options=options, governed_since=None)

    def with_jobs(*submissions, past=(), sacct='cat "$0.txt"'):
        (tmp_path / "sacct.txt").write_text("".join(f"{line}\n" for line in past))
        (tmp_path / "sacct").write_text(f"#!/bin/sh\n{sacct}\n")
        (tmp_path / "sacct").chmod(0o755)
        cluster.intake = Intake(submissions)
        assessing.assess(assessing.ask_for_readiness(actor=lab.director, cluster=Cluster.objects.get()).pk)
        return Readiness.objects.get()

    return with_jobs


def fund_chat(lab):
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8)


TROUBLED = {
    "person": {"unix_account": "stranger"},
    "project": {"account": "vision"},
    "request": {"comment": "slice=soon"},
    "size": {"gpus": 24},
    "no_hours": {"unix_account": "dan"},
    "asked_for_spare": {"comment": "spare"},
}


def test_it_foretells_word_for_word_what_governing_then_refuses(lab, cluster, assess):
    fund_chat(lab)
    jobs = [submission(kind, **details) for kind, details in TROUBLED.items()]

    readiness = assess(submission("fine", account="chat"), *jobs)

    assert {cause["kind"]: cause["cases"][0]["example"] for cause in readiness.causes} == {
        k: k for k in TROUBLED
    }
    assert readiness.clear_accounts == []  # chat's jobs got there by default, and count all the same
    assert (Job.objects.count(), cluster.refusals, Cluster.objects.get().is_governed) == (0, {}, False)
    clusters.change_cluster(actor=lab.director, cluster=Cluster.objects.get(), governed=True)
    lab.dispatch()
    assert cluster.refusals == {cause["kind"]: cause["cases"][0]["reason"] for cause in readiness.causes[:4]}
    assert {job.submission_id: job.runs.get().funded for job in Job.objects.all()} == {
        "fine": True,
        "no_hours": False,
        "asked_for_spare": False,
    }


def test_jobs_are_counted_once_by_person_and_accounts_with_no_trouble_are_named(lab, assess, monkeypatch):
    monkeypatch.setattr(limits, "QUEUED_JOBS", 2)
    people.change_person(actor=lab.director, person=lab.sam, unix_account="erin")
    fund_chat(lab)
    strangers = submission("1", unix_account="eve", account="guests")
    past = [
        row("2", "eve", "guests", eligible=1, start=1, end=0, state="RUNNING"),
        row("3", "eve", "guests", eligible=9, start=9, end=8, state="REQUEUED"),
        row("3", "eve", "guests", eligible=8, start=7, end=6),
        row("4", eligible=5, start=5, end=4),
    ]

    readiness = assess(
        strangers,
        replace(strangers, id="2", is_running=True),
        *(submission(job_id, account="speech", unix_account="erin") for job_id in "567"),
        past=past,
    )

    assert [(c["kind"], c["people"], c["waiting"], c["running"], c["past"]) for c in readiness.causes] == [
        ("person", 1, 1, 1, 1),
        ("queue_length", 1, 1, 0, 0),
        ("no_hours", 1, 2, 0, 0),
    ]
    assert (readiness.judged, readiness.clear_accounts) == ({"waiting": 4, "running": 1, "past": 2}, ["chat"])


def a_long_job_and_one_behind_it():
    return [
        row("1", eligible=50, start=50, end=10),
        row("2", "dan", "vision", gpus=8, eligible=49, start=10, end=9),
    ]


def test_the_replay_stands_beside_what_really_happened(lab, assess):
    lab.fund_halves()

    replay = assess(past=a_long_job_and_one_behind_it()).replay

    real, saving = replay["real"], replay["everybody_saves"]
    assert (replay["length_s"], real["wait_max_s"], real["preemptions"]) == (50 * HOUR, 39 * HOUR, 0)
    assert (real["gpu_seconds"], real["occupancy_pct"]) == ((16 * 40 + 8) * HOUR, 81)
    # The first job's slice of 8 hours ends 7 hours after the second arrives.
    assert (round(saving["wait_max_s"] / HOUR), saving["preemptions"]) == (7, 1)
    assert [(each["name"], each["real"]["gpu_seconds"]) for each in replay["projects"]] == [
        ("language/chat", 640 * HOUR),
        ("vision", 8 * HOUR),
    ]


def test_runs_that_reach_over_either_end_count_for_their_part_and_preemptions_are_seen(assess):
    past = [
        row("1", gpus=2, eligible=800, start=700, end=662, state="PREEMPTED"),
        row("2", "eve", "guests", gpus=1, eligible=3, start=3, end=0, state="RUNNING"),
        row("3", gpus=64, eligible=3, start=3, end=2),
    ]

    replay = assess(past=past).replay

    assert (replay["real"]["gpu_seconds"], replay["real"]["preemptions"]) == ((2 * 10 + 3) * HOUR, 1)
    assert replay["projects"][1]["name"] == "guests (no project)"
    assert "part of what was used" in replay["assumed"][0]
    assert "1 job" in replay["assumed"][-1]


def test_a_long_history_is_cut_to_its_newest_jobs_or_given_up(assess, monkeypatch):
    past = [row(str(ago), eligible=ago, start=ago, end=ago - 1) for ago in range(2, 12)]
    monkeypatch.setattr(last_weeks, "MOST_JOBS", 4)
    assert assess(past=past).replay["jobs"] == 4

    monkeypatch.setattr(last_weeks, "LONGEST_REPLAY_S", -1)
    readiness = assess(past=past)
    assert (readiness.state, readiness.replay, readiness.judged["past"]) == ("done", None, 10)
    assert "too long to replay" in readiness.error


def test_without_sacct_today_is_still_judged_and_without_slurm_the_cause_is_given(cluster, assess):
    readiness = assess(submission("1"), sacct="echo accounting storage is disabled >&2; exit 1")
    assert readiness.judged["waiting"] == 1
    assert "accounting storage is disabled" in readiness.error

    cluster.is_down = True
    readiness = assess()
    assert (readiness.state, readiness.error, readiness.findings[0]["severity"]) == (
        "done",
        "No answer.",
        "problem",
    )


def test_the_page_and_the_api_show_it_all(lab, assess, browse, api):
    assess(submission("7", unix_account="<eve>"), past=a_long_job_and_one_behind_it())

    page = browse(lab.director).get(reverse("cluster-readiness", args=["h100"])).text
    answer = api(lab.director).get(ROUTE).json()

    for text in (
        "Unix account &lt;eve&gt;",
        "Add each person",
        "It answers.",
        "1d 15h",
        "This favours the replay",
    ):
        assert text in page
    assert [cause["outcome"] for cause in answer["causes"]] == ["refused", "spare"]
    assert answer["replay"]["real"]["wait_max_s"] == 39 * HOUR


def test_a_double_click_starts_one_and_a_lost_one_can_be_started_again(lab, assess, api):
    client = api(lab.director)
    assert client.get(ROUTE).status_code == 404

    assert client.post(ROUTE).json()["state"] == "running"
    first = Readiness.objects.get()
    client.post(ROUTE)
    assert Readiness.objects.get() == first

    lab.sleep("6m")
    assert client.get(ROUTE).json()["state"] == "lost"
    assert client.post(ROUTE).json()["state"] == "running"


def test_it_is_only_for_slurm(lab):
    with pytest.raises(Refused, match="for Slurm partitions"):
        assessing.ask_for_readiness(actor=lab.director, cluster=Cluster.objects.get())


def test_only_a_watched_partition_is_told_where_governing_could_begin(lab, assess, browse):
    fund_chat(lab)
    assess(submission("1", unix_account="eve", account="guests"), submission("2", account="chat"))
    client, address = browse(lab.director), reverse("cluster-readiness", args=["h100"])
    assert "could begin there" in client.get(address).text

    Cluster.objects.update(governed_since=clock.now())
    assert "could begin there" not in client.get(address).text
