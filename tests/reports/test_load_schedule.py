from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from budgets.models import Allocation
from metrics.pyramid.report import Report
from scheduling.services.schedules import load_schedule
from scheduling.simulator.figures import measure
from scheduling.simulator.reading import read_workload
from scheduling.simulator.reading_runs import read_runs
from scheduling.simulator.replay import replay
from scheduling.simulator.writing import write_runs
from tests.lab import charged
from tests.simulator.workloads import write_busy_workload, write_workload

HEADER = "job,start_s,end_s,nodes,outcome,promised_s\n"


@pytest.mark.parametrize("policy", ["fairshare", "quota"])
def test_a_loaded_schedule_gives_the_simulators_own_figures(db, tmp_path, settings, time_machine, policy):
    settings.TIME_ZONE = "America/New_York"
    time_machine.move_to("2027-03-16 12:00Z")  # so that it has a day of 23 hours
    workload = read_workload(write_busy_workload(tmp_path))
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
    assert report.preemptions.count == expected.figures.preemptions
    assert {size.gpus: size.started for size in report.waits} == {
        size.gpus: size.jobs - size.never_started
        for size in expected.waits_by_size
        if size.jobs > size.never_started
    }
    assert figures.installed == 32 * workload.until_s
    assert sum(map(charged, Allocation.objects.all())) == figures.funded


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
