"""`import_sacct`: a lab's history as past use, and as a workload."""

import io
from datetime import UTC, datetime, timedelta

import pytest
from django.core.management import CommandError, call_command

from budgets.models import LedgerEntry
from scheduling.models import Cluster, OutsideRun, Run
from scheduling.sacct.reading import read_history
from scheduling.selectors.outside_use import outside_use
from scheduling.simulator.files.reading import read_workload
from tests.fake_cluster import outside_work
from tests.lab import HOUR
from tests.limits.memory import memory_cap

from .samples import ALL, HEADER, SAMPLE, TRAIN, as_json, json_job
from .samples import printed as sacct


def run(*arguments):
    call_command("import_sacct", *map(str, arguments), stdout=(printed := io.StringIO()))
    return printed.getvalue()


def test_it_loads_past_use_once_charges_nothing_and_says_what_it_skipped(lab, file):
    lab.fund_halves()

    first, again = run(file(SAMPLE)), run(file(SAMPLE))

    uses = outside_use(Cluster.objects.get())
    assert [(use.owner, use.gpu_seconds) for use in uses] == [("carol", 16 * HOUR), ("dave", HOUR / 2)]
    assert set(LedgerEntry.objects.values_list("kind", flat=True)) == {"grant"}
    assert "steps of jobs: 1" in first
    assert "jobs that have not ended: 1" in first
    assert "jobs that were given no GPU: 1" in first
    assert "jobs that have not started: 1" in first
    assert "count alike: a100, v100" in first
    assert "Added 0 jobs" in again


def test_what_the_portal_watched_or_ran_itself_is_not_added_again(lab, cluster, file):
    morning = datetime(2027, 2, 13, 9, 0, 1, tzinfo=UTC)
    cluster.outside = [outside_work("7", started_at=morning, ended_at=morning + timedelta(hours=2))]
    job = lab.start(lab.alice)
    job.submission_id = "8_3"
    job.save()
    Run.objects.update(engine_run="11@1", started_at=morning, ended_at=morning + timedelta(hours=2))

    assert "already recorded: 2" in run(file(SAMPLE))
    assert OutsideRun.objects.count() == 1


def test_with_several_clusters_it_asks_which(lab, file):
    lab.add_cluster("second")

    with pytest.raises(CommandError, match="Give --cluster as one of h100, second"):
        run(file(SAMPLE))
    run(file(SAMPLE), "--cluster", "second", "--partition", "old")

    assert list(OutsideRun.objects.values_list("cluster__name", "name")) == [("second", "job 8_3")]


def test_it_writes_a_workload_without_a_database_and_never_over_another(file, tmp_path):
    printed = run(file(SAMPLE), "--workload", tmp_path / "lab")

    workload = read_workload(tmp_path / "lab")
    assert [(job.name, job.submit_s, job.duration_s, job.gpus, job.slice_s) for job in workload.jobs] == [
        ("7", 0, 2 * HOUR, 8, 8 * HOUR),
        ("8_3", 5400, 1800, 1, 2700),
    ]
    assert (workload.nodes, workload.gpus_per_node, workload.until_s) == (3, 4, 3 * HOUR)
    assert workload.weights == {"chat": 11.63, "vision": 0.36}
    assert "The cluster has 9 GPUs" in printed
    with pytest.raises(CommandError, match="already has a jobs"):
        run(file(SAMPLE), "--workload", tmp_path / "lab")


def test_a_workload_has_each_jobs_limit_and_is_simulated_in_both_futures(file, tmp_path):
    overran = TRAIN.replace("7|", "11|", 1).replace("1-00:00:00", "01:59:00")
    endless = TRAIN.replace("7|", "12|", 1).replace("1-00:00:00", "UNLIMITED")
    run(file(f"{SAMPLE}{overran}\n{endless}"), "--workload", tmp_path / "lab")

    limits = {job.name: job.limit_s for job in read_workload(tmp_path / "lab").jobs}
    assert limits == {"7": 24 * HOUR, "8_3": 2700, "11": 2 * HOUR, "12": None}
    printed, cautions = io.StringIO(), io.StringIO()
    call_command("simulate", tmp_path / "lab", "--compare", stdout=printed, stderr=cautions)
    assert "nobody everybody" in " ".join(printed.getvalue().split())
    assert cautions.getvalue() == ""


def test_users_stand_in_for_accounts_and_a_requeued_job_keeps_each_run(file, tmp_path):
    text = """AllocTRES|End|Start|User|JobIDRaw
gres/gpu=1|1800003600|1800000000|carol|7
gres/gpu=1|1800009000|1800007200|carol|7
gres/gpu=1|1800009000|1800007200|carol|7
"""
    printed = run(file(text), "--workload", tmp_path / "lab", "--gpus", 16, "--gpus-per-node", 8)

    workload = read_workload(tmp_path / "lab")
    assert ([job.name for job in workload.jobs], workload.weights) == (["7", "7-2"], {"carol": 16})
    assert "Users stand in for accounts" in printed


def two_clusters(first, second):
    return sacct(f"Cluster {ALL}", {"Cluster": first}, {"Cluster": second, "User": "dave"})


def test_several_clusters_jobs_are_not_loaded_as_one_clusters(lab, file):
    with pytest.raises(CommandError, match="several clusters: north, south"):
        run(file(two_clusters("north", "south")))
    with pytest.raises(CommandError, match="no ended GPU job of the cluster east"):
        run(file(two_clusters("north", "south")), "--from-cluster", "east")

    assert "Added 1 job to" in run(file(two_clusters("north", "south")), "--from-cluster", "south")
    assert OutsideRun.objects.get().owner == "dave"


def test_the_cluster_of_the_same_name_is_picked(lab, file):
    assert "jobs of other clusters: 1" in run(file(two_clusters("h100", "south")))
    assert OutsideRun.objects.get().owner == "carol"


def test_a_workload_of_several_clusters_says_so(file, tmp_path):
    printed = run(file(two_clusters("north", "south")), "--workload", tmp_path / "lab")
    assert "The jobs of north, south are taken as one cluster's" in printed


@pytest.mark.parametrize("is_workload", [False, True])
def test_no_job_is_kept_in_memory(lab, file, tmp_path, monkeypatch, is_workload):
    monkeypatch.setattr("scheduling.services.past.past_use.BATCH", 20)
    run(file(SAMPLE))  # loads the code
    large = {"NodeList": f"{'n' * 200}[1-20]", "AllocTRES": "gres/gpu=20"}
    path = file(sacct(ALL, *(large | {"JobID": str(100 + number)} for number in range(250))))
    with memory_cap(0.9):  # the jobs would take 1.3
        assert "250 jobs" in run(path, *["--workload", tmp_path / "lab"] * is_workload)


def test_json_is_read_a_job_at_a_time(history, file):
    history(as_json())  # loads the code
    path = file(as_json(*(json_job(number) | {"name": "x" * 10_000} for number in range(300))))
    with memory_cap(1):  # the file has 3
        assert len(read_history(path, zone=UTC).runs) == 300


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SAMPLE.replace("2027-02-13T", "03/02/2027 "), "line 2: .* whether day or month comes first"),
        (SAMPLE.replace("2027-02-13T11:00:00", "11:00:00"), "line 2: end must be a date and time"),
        (SAMPLE.replace("T11:00", "T07:00"), "line 2: it ends before it starts"),
        (SAMPLE.replace("|AllocTRES", "|ReqTRES"), "the header lacks alloctres"),
        (SAMPLE.replace("JobID|", "Id|"), "the header lacks jobid"),
        (f"{HEADER}\n{TRAIN}|a|b", "line 2: .* does not have the header's columns"),
        (HEADER, "has no ended GPU job"),
    ],
    ids=["day or month", "no date", "backwards", "no resources", "no id", "stray separator", "empty"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause_and_loads_nothing(lab, file, text, cause):
    with pytest.raises(CommandError, match=cause):
        run(file(text))

    assert not OutsideRun.objects.exists()
