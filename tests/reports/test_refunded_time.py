"""A refund gives hours back, and leaves the past as it was wherever that is shown."""

from datetime import timedelta

import pytest

from budgets.selectors.balances import balance_of
from budgets.selectors.shares import shares
from gpuportal.core import clock
from gpuportal.core.services.machine_tokens import create_machine_token
from metrics import series
from metrics.parking.activity import activity_of
from metrics.pyramid import weekly
from scheduling.models import Node
from scheduling.services import runs
from scheduling.services.repairs import faults
from tests.gpu_map.looking import legend, look, morning
from tests.lab import HOUR, MORNING, last_run, news

from .test_prometheus import scrape
from .test_pyramid import MONDAY, hours, report

CAUSES = {
    "an emergency stop": lambda lab, job: runs.emergency_stop(actor=lab.on_call, job=job, reason="Fire."),
    "a replaced node": lambda lab, job: faults.replace_node(
        actor=lab.on_call, job=job, node=Node.objects.get(name="n1"), reason="Fan."
    ),
    "a lost node": lambda lab, job: lab.cluster.lose(job),
}


def end_by(lab, job, cause):
    """If it gets a notice, it dies of that at once, with nothing saved."""
    CAUSES[cause](lab, job)
    lab.dispatch()
    if not last_run(job).ended_at:
        lab.cluster.exit(job, -15, saved=False)
        lab.dispatch()


@pytest.fixture
def job(lab):
    """It has had the whole pool from 09:00 to 13:00."""
    lab.fund_halves()
    job = lab.start(lab.bob, 16, "8h")
    lab.wait("4h")
    return job


@pytest.fixture
def refunded(lab, job):
    end_by(lab, job, "an emergency stop")
    lab.wait("1h")
    return job


@pytest.mark.parametrize("cause", CAUSES)
def test_a_refund_changes_no_level_of_a_day_that_is_over(lab, cause):
    lab.fund_halves()
    lab.wait("11h")
    job = lab.start(lab.bob, 16, "8h", resumable=True)
    lab.wait("6h")
    before = report(lab, last=MONDAY).figures

    end_by(lab, job, cause)

    after = report(lab, last=MONDAY).figures
    for name in ("impact", "occupancy", "funded_share", "owed", "delivered"):
        assert getattr(after, name) == getattr(before, name) > 0
    assert hours(after.parts) == {"Funded": 0, "Spare": 0, "Refunded": 64, "Empty": 0, "Down": 0}
    assert (after.spare, after.thrown_away) == (0, 0)


def test_the_past_map_shows_a_refunded_run_as_funded(lab, job, browse, api):
    client, at = browse(lab.sam), morning(hours=1)
    before = legend(look(client, colour="time", at=at))

    end_by(lab, job, "an emergency stop")

    assert legend(look(client, colour="time", at=at)) == before
    holder = api(lab.sam).get("/api/v1/gpus/", {"at": at}).json()["results"][0]["holder"]
    assert (holder["phase"], holder["funded"], holder["refunded"]) == ("in_slice", True, True)
    assert (
        "Funded, and refunded later" in client.get(Node.objects.first().get_absolute_url(), {"at": at}).text
    )


def test_plots_show_refunded_time_by_itself_and_the_balance_as_it_stood(lab, refunded):
    allocation = lab.vision.allocations.get()
    pool, own = series.pool_use(lab.pool, MORNING), series.allocation_use(allocation)
    parents = series.allocation_use(lab.language.allocations.get())

    assert (pool.refunded[0], pool.refunded[-1], max(pool.spare)) == (16, 0, 0)
    assert (own.refunded[0], max(own.gpus), max(parents.refunded)) == (16, 0, 0)
    left = dict(zip(own.times, own.left, strict=True))
    assert left[clock.to_seconds(MORNING + timedelta(hours=2))] == allocation.granted - 32 * HOUR
    assert own.left[-1] == balance_of(allocation).left == allocation.granted


def test_a_job_says_what_was_refunded_and_that_is_no_use_in_its_standing(lab, refunded, browse, api):
    assert "not charged · 64 GPU-hours refunded" in browse(lab.bob).get(refunded.get_absolute_url()).text
    [run] = api(lab.bob).get(f"/api/v1/jobs/{refunded.pk}/runs/").json()["results"]
    assert (run["charged_gpu_seconds"], run["refunded_gpu_seconds"]) == (0, 64 * HOUR)
    refunded.refresh_from_db()
    assert activity_of(refunded)["unknown"] == 64 * HOUR
    assert shares(lab.pool, clock.now(), 24 * HOUR)[lab.vision.pk].used == 0


def test_prometheus_and_the_weekly_report_have_refunded_time_as_a_part(lab, refunded, client):
    text = scrape(client, create_machine_token(actor=None, name="prometheus", scope="metrics")[1]).text
    assert f'week_gpu_seconds{{part="refunded",pool="h100"}} {64.0 * HOUR}' in text
    assert 'week_gpu_seconds{part="spare",pool="h100"} 0.0' in text

    weekly.subscribe(actor=lab.director, pool=lab.pool, account=lab.root)
    lab.sleep("7d")
    weekly.send_due()
    assert "GPU-hours installed: 64 refunded," in news(lab.director)[-1]
