from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from budgets.models import Allocation
from metrics.pyramid.report import Report
from scheduling.models import Job
from scheduling.services.past.schedules import load_schedule
from scheduling.simulator.figures import measure
from scheduling.simulator.files.reading import read_workload
from scheduling.simulator.files.reading_runs import read_runs
from scheduling.simulator.files.writing import write_runs
from scheduling.simulator.replay import replay
from tests.lab import charged
from tests.simulator.workloads import SAVES_HEADER, write_busy_workload, write_workload

HEADER = "job,start_s,end_s,nodes,outcome,promised_s\n"


@pytest.mark.parametrize(
    ("policy", "never_save"), [("fairshare", ()), ("quota", ()), ("fairshare", ("u0", "u1", "u2"))]
)
def test_a_loaded_schedule_gives_the_simulators_own_figures(
    db, tmp_path, settings, time_machine, policy, never_save
):
    settings.TIME_ZONE = "America/New_York"
    time_machine.move_to("2027-03-16 12:00Z")  # so that it has a day of 23 hours
    workload = read_workload(write_busy_workload(tmp_path, never_save=never_save))
    write_runs(replay(workload, policy), tmp_path / "runs.csv")
    runs = read_runs(tmp_path / "runs.csv", workload)
    pool, period = load_schedule(workload=workload, runs=runs)

    report, expected = Report(pool, None, period), measure(workload, runs)
    figures = report.figures
    assert {each.account.path: (each.owed, each.delivered) for each in figures.deliveries} == {
        each.account: (pytest.approx(each.owed, abs=period.days), each.delivered)
        for each in expected.deliveries
    }
    assert round(figures.impact, 2) == expected.figures.delivered_pct
    assert round(figures.worst_served.percent, 2) == expected.figures.worst_account_pct
    assert round(figures.thrown_away_share, 2) == expected.figures.thrown_away_pct
    assert report.preemptions.count == expected.figures.preemptions
    assert {size.gpus: size.started for size in report.waits} == {
        size.gpus: size.jobs - size.never_started
        for size in expected.waits_by_size
        if size.jobs > size.never_started
    }
    assert figures.installed == 32 * workload.until_s
    assert sum(map(charged, Allocation.objects.all())) == figures.funded


def test_a_job_that_never_saves_is_stored_as_uninterrupted_with_the_run_that_it_lost(db, tmp_path):
    jobs = SAVES_HEADER + "train,0,7200,8,lab/vision,ada,600,9000,unknown\n"
    runs = "train,0,1060,a:8,preempted,\ntrain,2000,9320,a:8,done,\n"
    (tmp_path / "runs.csv").write_text(HEADER + runs)
    arguments, output = (write_workload(tmp_path, jobs=jobs), tmp_path / "runs.csv"), StringIO()
    call_command("load_schedule", *arguments, "--saves=never", stdout=output)

    job = Job.objects.get()
    assert (job.slice_s, job.time_limit_s) == (None, 9000)
    assert [(run.protection_s, run.thrown_away_s) for run in job.runs.order_by("number")] == [
        (9000, 1000),
        (9000, 0),
    ]
    printed = " ".join(output.getvalue().split())
    assert f"lab/vision {3.5 * 9320 / 3600:.2f} {8 * (60 + 7320) / 3600:.2f}" in printed
    assert f"thrown_away_pct {100 * 1000 / (1060 + 7320):.2f}" in printed
    call_command("verify", stdout=output)
    assert output.getvalue().endswith("The books add up.\n")


def test_the_command_prints_the_figures_and_refuses_a_portal_in_use(db, tmp_path):
    (tmp_path / "runs.csv").write_text(HEADER + "train,0,7200,a:8,done,\n")
    arguments, output = ("load_schedule", write_workload(tmp_path), tmp_path / "runs.csv"), StringIO()
    call_command(*arguments, stdout=output)
    # Vision got all of 3.5 x 7,200, and speech none of 4 x 9,000.
    assert "delivered_pct 41.18" in " ".join(output.getvalue().split())
    with pytest.raises(CommandError, match="in use"):
        call_command(*arguments)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        ("nobody,0,10,n1:8,done,", "line 2: job .nobody. is not in the workload"),
        ("tune,0,10,n1:4,done,", "start_s"),
        ("train,0,10,n1:4,done,", "needs 8"),
        ("train,0,10,eight,done,", "like n3:8"),
        ("train,0,10,n1:4 n2:4,done,", "the cluster has 1"),
        ("train,0,10,n1:8,gone,", "outcome"),
        ("train,0,10,n1:8,preempted,\ntrain,5,20,n1:8,done,", "line 3: .* runs again"),
        ("train,0,7200,n1:8,done,\ntune,7000,8000,n1:4,done,", "line 3: .* 12 GPUs on .n1."),
    ],
)
def test_a_run_that_cannot_have_happened_is_named(tmp_path, rows, cause):
    (tmp_path / "runs.csv").write_text(HEADER + rows)
    with pytest.raises(CommandError, match=cause):
        call_command("load_schedule", write_workload(tmp_path), tmp_path / "runs.csv")
