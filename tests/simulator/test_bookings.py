"""Bookings in replays and forecasts."""

from dataclasses import replace

import pytest

from gpuportal.core.lib.tables import InputError
from scheduling.planner.snapshot import DAY, HOUR, Account, Booking
from scheduling.simulator.figures import measure
from scheduling.simulator.figures.scorecard import scorecard
from scheduling.simulator.files import writing
from scheduling.simulator.files.reading import read_workload
from scheduling.simulator.forecasting.forecast import forecast
from scheduling.simulator.replay import replay
from scheduling.simulator.workload import WorkloadBooking

from . import test_forecast as live
from .test_replay import job, spans, workload
from .workloads import write_busy_workload, write_workload

HEADER = "account,gpus,start_s,end_s\n"


def with_bookings(folder, rows):
    (folder / "bookings.csv").write_text(rows)
    return read_workload(folder)


def test_a_project_with_no_weight_runs_for_the_time_of_its_booking():
    jobs = job("a1", 0, 2 * DAY, 8), job("b1", HOUR, 2 * DAY, 8)
    booked = replace(
        workload(*jobs, weights={"a": 8}), bookings=[WorkloadBooking("b", 8, 5 * HOUR, 9 * HOUR)]
    )

    runs = replay(booked)

    assert [each for each in spans(runs) if each[0] == "b1"] == [("b1", 5 * HOUR, 9 * HOUR + 60, "preempted")]
    assert [run.booked for run in runs if run.job.name == "b1"] == [((5 * HOUR, 9 * HOUR),)]
    figures = measure(booked, runs).figures
    assert (figures.bookings_kept_pct, figures.broken_rules) == (100, 0)
    assert measure(booked, replay(booked, "fifo")).figures.bookings_kept_pct == 0


def test_a_run_that_is_preempted_in_its_booking_counts_against_it():
    jobs = job("a1", 0, 2 * DAY, 8), job("b1", HOUR, 2 * DAY, 8)
    booked = replace(
        workload(*jobs, weights={"a": 8}), bookings=[WorkloadBooking("b", 8, 5 * HOUR, 9 * HOUR)]
    )
    runs = [replace(run, end_s=run.end_s - 1) if run.booked else run for run in replay(booked)]

    assert measure(booked, runs).figures.bookings_kept_pct == 0


def test_a_busy_pool_keeps_its_bookings_and_breaks_no_rule(tmp_path):
    rows = "account,gpus,start_s,end_s,whole_nodes\n"
    rows += "infra,8,20000,60000,\nlab/speech,16,50000,90000,1\nlab/vision,8,90000,150000,0\n"
    busy = with_bookings(write_busy_workload(tmp_path), rows)

    result = measure(busy, replay(busy))

    assert (result.figures.bookings_kept_pct, result.faults) == (100, [])
    assert "Bookings kept" in [figure.name for figure, _ in scorecard({"fairshare": result})]


def test_a_workload_without_bookings_has_no_figure_for_them(tmp_path):
    plain = read_workload(write_workload(tmp_path))

    rows = scorecard({"fairshare": measure(plain, replay(plain))})

    assert "Bookings kept" not in [figure.name for figure, _ in rows]


def test_bookings_are_read_as_a_spreadsheet_saves_them_and_written_back(tmp_path):
    read = with_bookings(
        write_workload(tmp_path), "May\r\nGPUs;Account;Start S;End S\r\n;;;\r\n4;lab / vision;60;900\r\n"
    )
    writing.write_workload(read, tmp_path / "again")

    assert read.bookings == (WorkloadBooking("lab/vision", 4, 60, 900),)
    assert read_workload(tmp_path / "again").bookings == read.bookings


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("lab/vison,4,0,60", "'lab/vison' is in neither"),
        ("lab/vision,4,60,60", "end_s must be after start_s"),
        ("lab/vision,9,0,60", "gpus"),
        ("lab/vision,5,30,90\nlab/speech,4,0,60", "9 GPUs are booked at 30 s, and the cluster has 8"),
    ],
)
def test_a_booking_that_cannot_be_is_refused_by_its_cause(tmp_path, rows, cause):
    with pytest.raises(InputError, match=cause):
        with_bookings(write_workload(tmp_path), HEADER + rows)


def test_a_forecast_starts_a_job_with_its_projects_booking_and_holds_back_one_that_would_cross_it():
    accounts = [Account(live.VISION, None, weight=8), Account(live.SPEECH, None, weight=0)]
    starts_at, ends_at = live.NOW + 3 * DAY, live.NOW + 3 * DAY + HOUR
    booking = Booking(1, live.SPEECH, 8, starts_at, ends_at, placement={0: 8})
    waiting = [live.job(2, project=live.SPEECH), live.job(3, slice_s=4 * DAY)]
    snapshot = live.pool(runs=[live.run(live.job(1))], waiting=waiting, accounts=accounts, bookings=[booking])

    starts = forecast(snapshot, guess=live.lasting(3 * DAY + 600)).starts

    assert starts_at <= starts[2] <= starts_at + 90
    assert starts[3] >= ends_at
