"""A booked run's time is funded, once, and with what was left idle it adds up to the ledger."""

import csv
from datetime import timedelta

import pytest

from gpuportal.core import clock
from gpuportal.core.services.machine_tokens import create_machine_token
from metrics import series
from metrics.models import AllocationActivity
from metrics.telemetry.holders import GpuHolder, Tenancy
from metrics.telemetry.tally import Tally
from scheduling.models import Run
from scheduling.services.bookings.releasing import give_back_booking
from tests.lab import HOUR, MORNING, charged, last_run
from tests.reports.test_prometheus import scrape
from tests.reports.test_pyramid import MONDAY, report

from .office import book


@pytest.fixture
def chat(lab):
    return lab.fund_halves()[0]


def booked_hours(figures):
    return [each / HOUR for each in (figures.booked, figures.booked_used, figures.booked_idle)]


def test_a_run_before_in_and_after_a_booking_adds_up_to_the_ledger_everywhere(lab, chat, browse, api):
    job = lab.start(lab.alice, 2, "30m")
    book(lab, 6, "10:00", "12:00")
    lab.wait("2h", every="1h")
    so_far = report(lab).figures
    assert (booked_hours(so_far), so_far.funded, so_far.spare) == ([6, 2, 4], 4 * HOUR, 0)
    lab.wait("2h", every="1h")
    lab.cluster.exit(job)
    lab.wait("4m")

    figures = report(lab).figures
    assert (booked_hours(figures), figures.funded, figures.spare) == ([12, 4, 8], 8 * HOUR, 0)
    assert figures.funded + figures.booked_idle == charged(chat) == 16 * HOUR
    assert [(str(each.account), each.delivered, each.booked_idle) for each in figures.deliveries] == [
        ("language", 8 * HOUR, 8 * HOUR),
        ("language/chat", 8 * HOUR, 8 * HOUR),
    ]
    assert booked_hours(report(lab, lab.vision).figures) == [0, 0, 0]

    client = browse(lab.bob)
    assert "Of 12 GPU-hours that bookings paid for, their jobs used 4," in client.get("/reports/").text
    [row] = csv.DictReader(client.get("/reports/accounts.csv").getvalue().decode("utf-8-sig").splitlines())
    answer = api(lab.bob).get("/api/v1/reports/h100/").json()
    for name, hours in {"booked": 12, "booked_used": 4, "booked_idle": 8}.items():
        column = f"{name}_gpu_seconds"
        assert int(row[column]) == answer["accounts"][0][column] == answer["figures"][column] == hours * HOUR
    gauges = scrape(client, create_machine_token(actor=None, name="prometheus", scope="metrics")[1]).text
    assert 'week_booked_gpu_seconds{account="language/chat",part="idle",pool="h100"} 28800' in gauges
    [run] = api(lab.bob).get(f"/api/v1/jobs/{job.pk}/runs/").json()["results"]
    assert (run["charged_gpu_seconds"], run["booked_gpu_seconds"]) == (4 * HOUR, 4 * HOUR)


def test_time_that_is_released_too_late_is_left_idle_on_its_own_day(lab, chat):
    lab.dispatch()
    booking = book(lab, 4, "22:00", "4h")
    give_back_booking(actor=lab.alice, booking=booking)
    lab.wait("1d")
    assert booked_hours(report(lab, last=MONDAY).figures) == [8, 0, 8]
    assert report(lab).figures.booked_idle == charged(chat) == 16 * HOUR


def test_a_run_that_began_late_is_not_funded_before_it_began(lab, chat):
    book(lab, 4, "now", "2h")
    job = lab.start(lab.alice, 4)
    lab.wait("30m")
    Run.objects.filter(job=job).update(started_at=MORNING + timedelta(minutes=15))
    lab.start(lab.bob)
    assert report(lab).figures.booked_used == HOUR
    lab.start(lab.sam, funded=False)
    assert min(series.pool_use(lab.pool, MORNING).spare) == 0


def test_samples_of_a_booked_run_count_for_the_allocation_that_paid(lab, chat):
    book(lab, 4, "now", "2h")
    run = last_run(lab.start(lab.alice))
    lab.wait("1m")
    tally, now = Tally(), clock.to_seconds(clock.now())
    tally.add(Tenancy(GpuHolder("run", run.pk), now - 60, None), now, 0)
    tally.save()
    activity = AllocationActivity.objects.get()
    assert (activity.allocation, activity.sampled_gpu_seconds, activity.idle_gpu_seconds) == (chat, 30, 30)
