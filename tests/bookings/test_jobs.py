"""What a job's owner is told of a booking that takes it, or cannot."""

import pytest

from budgets.services import allocations
from gpuportal.cli.shell.countdown import Countdown
from scheduling.explanations.waiting import waits_of
from scheduling.forecasts.quotes import quote
from scheduling.jobs.funded_pools import wrong_pool_warning
from scheduling.jobs.running_out import budget_warning, warn_of_running_out
from scheduling.services import clusters, jobs
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.lab import HOUR, days, last_run, news
from tests.telemetry.conftest import collector  # noqa: F401

from .office import book

# ruff: noqa: F811


def book_with_all_hours(lab, start="now", *, hours_left=0):
    """4 GPUs for 3 hours."""
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, hours=12 + hours_left)
    booking = book(lab, 4, start, "3h")
    lab.alice.notifications.all().delete()
    return booking


def draft(lab, gpus=2, **options):
    return jobs.draft_job(actor=lab.alice, project=lab.chat, pool=lab.pool, gpus=gpus, **options)


def wait_of(job):
    return waits_of([job])[job.pk]


def test_a_job_in_a_booking_is_said_to_cost_nothing_more_and_cannot_be_extended(lab, browse, api, gpuportal):
    booking, client = book_with_all_hours(lab), browse(lab.alice)
    terms = {"project": lab.chat.pk, "pool": "h100", "gpus": 2, "slice": "1h", "command": "train"}
    quoted = api(lab.alice).post("/api/v1/jobs/quote/", terms, format="json").json()
    assert (quoted["booking"], quoted["covered"], quoted["warning"]) == (booking.pk, True, "")
    dry_run = gpuportal(lab.alice, "run", "--dry-run", "--gpus", 2, "--time-limit", "1h", "--", "train").out
    assert "costs nothing more there until 12:00" in dry_run
    assert "spare" not in dry_run

    job = lab.start(lab.alice, 2)
    lab.wait("150m")

    page = client.get(job.get_absolute_url()).text
    assert f"booking {booking.pk}</a>, and costs nothing more" in page
    assert "5 GPU-hours paid by a booking" in page
    assert "No save has been seen" in page
    assert "Extend" not in page + "".join(news(lab.alice))
    assert "It cannot be extended now. Booking" in client.get(f"/jobs/{job.pk}/extend/").text
    assert "is not refunded" in browse(lab.on_call).get(f"/jobs/{job.pk}/emergency-stop/").text
    why = gpuportal(lab.alice, "why", job.pk).out
    assert f"in booking {booking.pk}, 0 GPU-hours charged, 5 paid by a booking" in why
    assert "extend" not in Countdown(job.pk, slice_ends_at=100, is_booked=True).warning(90)


def test_a_waiting_job_says_when_the_booking_starts_and_that_it_is_full_or_too_small(lab):
    lab.fund(lab.vision, 8)
    booking = book_with_all_hours(lab, "10:00")
    lab.start(lab.bob, 16, "30m")
    first, second, large = (lab.submit(lab.alice, gpus) for gpus in (4, 4, 8))
    spare = lab.submit(lab.alice, funded=False)
    lab.dispatch()
    assert f"booking {booking.pk} starts at 10:00" in wait_of(first).sentence
    assert "is too small for it, with 4 GPUs" in wait_of(large).sentence
    assert "Its project’s booking" not in wait_of(spare).sentence
    assert [wait_of(job).booking_id for job in (first, large, spare)] == [booking.pk, None, None]

    lab.wait("55m")
    assert "starts at 10:00" in wait_of(first).sentence
    assert "is full" in wait_of(second).sentence


@pytest.mark.parametrize("start", ["now", "tue 9am"])
def test_no_job_that_a_booking_will_take_is_called_spare_or_sent_to_another_pool(lab, browse, start):
    book_with_all_hours(lab, start)
    other = clusters.add_cluster(
        actor=lab.director,
        pool="a100",
        name="a100",
        backend="local",
        options={"virtual_nodes": 2, "virtual_gpus": 8},
        governed=True,
    ).pool
    for account in (lab.language, lab.chat):
        allocations.grant(
            actor=lab.funder_of(account), account=account, pool=other, period=days(30), gpu_hours=99
        )

    for job in (draft(lab, time_limit_s=HOUR), draft(lab, slice_s=HOUR)):
        assert "spare" not in budget_warning(job) + quote(job).warning
        assert not wrong_pool_warning(job)
        assert ("pays for it once it starts" in quote(job).warning) == (start != "now")
    assert "runs as spare" in wrong_pool_warning(draft(lab, 8))


def test_an_uninterrupted_job_is_warned_that_its_protection_ends_with_the_booking(lab, browse):
    book_with_all_hours(lab)
    warning = "ends at 12:00:00, before this job’s time limit. Its protection ends then"
    assert warning in budget_warning(draft(lab, time_limit_s=4 * HOUR))
    assert not budget_warning(draft(lab, time_limit_s=2 * HOUR))
    short, long = (lab.start(lab.alice, 2, None, time_limit_s=hours * HOUR) for hours in (2, 4))
    assert warning in browse(lab.alice).get(long.get_absolute_url()).text
    assert warning not in browse(lab.alice).get(short.get_absolute_url()).text

    warn_of_running_out(lab.pool)
    assert news(lab.alice) == []
    lab.wait("1h")
    warn_of_running_out(lab.pool)
    warn_of_running_out(lab.pool)
    [told] = news(lab.alice)
    assert told.startswith(str(long))
    assert warning in told


def test_no_warning_is_given_of_an_end_at_which_a_second_booking_starts(lab, browse):
    book_with_all_hours(lab, hours_left=8)
    book(lab, 4, "12:00", "14:00")
    lab.alice.notifications.all().delete()

    assert not budget_warning(draft(lab, time_limit_s=4 * HOUR))
    assert "ends at 14:00:00" in budget_warning(draft(lab, time_limit_s=6 * HOUR))
    job = lab.start(lab.alice, 2, None, time_limit_s=6 * HOUR)
    lab.wait("2h")
    warn_of_running_out(lab.pool)
    [told] = news(lab.alice)
    assert "Its protection ends at 14:00:00, and no save" in told
    assert "has booked on until" in browse(lab.alice).get(job.get_absolute_url()).text


def test_hours_that_run_out_under_a_booking_are_no_cause_for_a_warning(lab):
    booking = book_with_all_hours(lab, "10:00", hours_left=4)
    assert "spare" not in budget_warning(draft(lab, time_limit_s=3 * HOUR))
    job = lab.start(lab.alice, 2, None, time_limit_s=3 * HOUR)
    warn_of_running_out(lab.pool)
    lab.wait("1h")
    assert (last_run(job).booking, news(lab.alice)) == (booking, [])


def test_a_parked_run_in_a_booking_is_not_told_that_it_loses_its_protection(lab, collector, browse):
    book_with_all_hours(lab)
    job = lab.start(lab.alice, 4, None, excluded_nodes=["n2"])
    collector.watch("1h")
    [told] = news(lab.alice)
    assert "4 GPU-hours, all charged to language/chat" in told
    assert "loses its protection" not in told + browse(lab.alice).get(f"/jobs/{job.pk}/activity/").text
