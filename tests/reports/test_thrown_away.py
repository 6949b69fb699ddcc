"""Work that a preemption undid. The lab has 16 GPUs, and its clock starts at 09:00 on Monday 1 March."""

from datetime import timedelta
from importlib import import_module

import pytest
from django.apps import apps

from gpuportal.core import clock
from gpuportal.core.services.machine_tokens import create_machine_token
from metrics.pyramid import weekly
from metrics.what_if.recent_workload import path_of, recent_workload
from scheduling.models import Run
from scheduling.services import jobs
from scheduling.simulator.replay import replay
from tests.lab import HOUR, MORNING, last_run, news, state

from .test_pages import rows
from .test_prometheus import scrape
from .test_pyramid import MONDAY, from_scratch, hours, report

KILLED = {"code": -15, "saved": False}


def notice(lab, after, **options):
    """Bob's job has the whole pool until Alice's comes. Return it, with its notice."""
    lab.fund_halves()
    lab.configure(patience_s=0)
    job = lab.start(lab.bob, 16, "1h", **options)
    lab.wait(after)
    lab.submit(lab.alice, 8)
    lab.dispatch()
    assert last_run(job).noticed_at
    return job


def end(lab, job, **how):
    lab.cluster.exit(job, **how)
    lab.dispatch()


@pytest.fixture
def undone(lab):
    """32 GPU-hours of Bob's are thrown away, and Alice's job then runs for 8."""
    end(lab, notice(lab, "2h"), **KILLED)
    lab.wait("1h")
    return lab


def test_it_is_a_part_of_its_own_and_is_not_delivered(undone):
    figures = report(undone).figures

    assert hours(figures.parts) == {"Funded": 8, "Spare": 0, "Thrown away": 32, "Empty": 8, "Down": 0}
    assert figures.funded == 40 * HOUR
    [vision] = report(undone, undone.vision).figures.deliveries
    assert (vision.owed, vision.delivered, vision.thrown_away) == (24 * HOUR, 0, 32 * HOUR)
    assert figures.impact == 25
    assert report(undone, undone.chat).figures.thrown_away == 0


def test_a_run_that_saved_on_its_notice_is_delivered(lab):
    end(lab, notice(lab, "2h"))
    assert (report(lab).figures.thrown_away, report(lab).figures.impact) == (0, 100)


def test_only_the_work_since_the_last_save_is_thrown_away(lab):
    job = notice(lab, "2h")
    job.runs.update(saved_at=MORNING + timedelta(minutes=90))
    end(lab, job, code=-9)

    [vision] = report(lab, lab.vision).figures.deliveries
    assert (vision.delivered, vision.thrown_away) == (24 * HOUR, 8 * HOUR)


def test_spare_work_is_thrown_away_without_touching_what_was_delivered(lab):
    end(lab, notice(lab, "2h", funded=False), **KILLED)

    figures = report(lab, lab.vision).figures
    assert (figures.spare_thrown_away, figures.parts["Spare"], figures.deliveries) == (32 * HOUR, 0, [])


@pytest.mark.parametrize("owner_is_asked", [False, True])
def test_days_that_were_already_summed_are_corrected(lab, owner_is_asked):
    job = notice(lab, "3d")
    if owner_is_asked:
        end(lab, job, code=0, saved=False)
        assert state(job) == "held"
        lab.wait("1d")
    assert report(lab, last=MONDAY).figures.impact == 100

    if owner_is_asked:
        jobs.release_job(actor=lab.bob, job=job)
    else:
        end(lab, job, **KILLED)

    monday = report(lab, last=MONDAY).figures
    assert (monday.thrown_away, monday.impact) == (16 * 15 * HOUR, 0)
    whole = report(lab).figures
    assert (whole.thrown_away, whole) == (16 * 72 * HOUR, from_scratch(lab))


@pytest.mark.parametrize(
    ("how", "lost_hours"), [(KILLED, 16 * 48), ({"code": 0, "saved": False}, 0), ({}, 0)]
)
def test_an_upgrade_finds_what_was_thrown_away_before_it(lab, how, lost_hours):
    end(lab, notice(lab, "2d"), **how)
    Run.objects.exclude(ended_at=None).update(outcome="preempted", thrown_away_since=None)
    assert report(lab).figures.thrown_away == 0

    import_module("metrics.migrations.0002_work_thrown_away").mark_thrown_away(apps, None)

    assert report(lab).figures.thrown_away == lost_hours * HOUR


def test_the_pages_the_plot_and_the_files_show_it(undone, browse):
    client = browse(undone.sam)

    assert "32 funded GPU-hours were thrown away" in client.get("/reports/").text
    assert 'data-label="Thrown away">32<' in client.get("/reports/impact/").text
    bars = client.get("/reports/hours/plot/").json()["data"]
    installed = {bar["name"]: bar["x"][0] for bar in bars if bar["y"] == ["Installed"]}
    assert (installed["Thrown away"], sum(installed.values())) == (32, 48)
    for table in ("summary", "trend", "accounts"):
        assert rows(client, table)[-1]["funded_thrown_away_gpu_seconds"] == str(32 * HOUR)


def test_the_api_and_prometheus_tell_it(undone, api, client):
    answer = api(undone.sam).get("/api/v1/reports/h100/", {"account": "vision"}).json()
    text = scrape(client, create_machine_token(actor=None, name="prometheus", scope="metrics")[1]).text

    assert answer["figures"]["funded_thrown_away_gpu_seconds"] == 32 * HOUR
    assert answer["accounts"][0]["funded_thrown_away_gpu_seconds"] == 32 * HOUR
    assert f'week_thrown_away_gpu_seconds{{kind="funded",pool="h100"}} {32.0 * HOUR}' in text
    assert 'week_delivered_gpu_seconds{account="vision",pool="h100"} 0.0' in text


def test_the_weekly_report_names_the_projects_that_lost_work(undone):
    weekly.subscribe(actor=undone.director, pool=undone.pool, account=undone.root)
    undone.sleep("7d")
    weekly.send_due()

    text = news(undone.director)[-1]
    assert "32 thrown away" in text
    assert "Thrown away, in GPU-hours: vision, 32." in text


def test_a_what_if_replays_an_uninterrupted_job_as_one_that_never_saves(lab):
    lab.fund_halves()
    script = lab.start(lab.bob, 16, None, time_limit_s=4 * HOUR)
    lab.wait("2h")
    lab.submit(lab.alice, 8)
    lab.wait("115m")
    end(lab, script)
    lab.wait("1h")

    weights = {path_of(project.lineage): 8 for project in (lab.chat, lab.vision)}
    workload = recent_workload(lab.pool, MORNING, clock.now(), weights)

    assert [(job.saves, job.limit_s, job.slice_s) for job in workload.jobs] == [
        (False, 4 * HOUR, 4 * HOUR),
        (True, None, HOUR),
    ]
    assert [(run.start_s, run.outcome) for run in replay(workload)] == [(0, "done"), (235 * 60, "running")]
