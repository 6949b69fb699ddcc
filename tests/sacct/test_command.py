"""A lab's history, from `sacct -P`. The samples are made up."""

import io
from datetime import UTC, datetime, timedelta
from zoneinfo import ZoneInfo

import pytest
from django.core.management import CommandError, call_command

from budgets.models import LedgerEntry
from scheduling.models import Cluster, OutsideRun, Run
from scheduling.outside_use import outside_use
from scheduling.sacct.reading import read_history
from scheduling.simulator.reading import read_workload
from tests.fake_cluster import outside_work
from tests.lab import HOUR

HEADER = "JobID|JobName|User|Account|Partition|Submit|Start|End|Timelimit|NodeList|AllocTRES"
TRAIN = (
    "7|train|carol|chat|gpu|2027-02-13T08:00:00|2027-02-13T09:00:00|2027-02-13T11:00:00|1-00:00:00|n[1-2]|"
)
TRAIN += "cpu=8,gres/gpu:a100=8,gres/gpu=8,node=2"
SAMPLE = f"""\
{HEADER}
{TRAIN}
7.batch|batch||chat||2027-02-13T09:00:00|2027-02-13T09:00:00|2027-02-13T11:00:00||n1|gres/gpu=4,node=1
8_3|sweep|dave|vision|old|2027-02-13T09:30:00|2027-02-13T10:00:00|2027-02-13T10:30:00|45:00|n3|gres/gpu:v100=1
8_[4-9%2]|sweep|dave|vision|old|2027-02-13T09:30:00|Unknown|Unknown|45:00|None assigned|
9|going|dave|vision|gpu|2027-02-13T09:30:00|2027-02-13T10:00:00|Unknown|UNLIMITED|n3|gres/gpu=1
10|cpu|dave|vision|gpu|2027-02-13T09:30:00|2027-02-13T10:00:00|2027-02-13T10:30:00|45:00|n3|gres/gpumem=4G
"""


@pytest.fixture
def file(tmp_path):
    def with_text(text):
        (path := tmp_path / "sacct.txt").write_text(text)
        return path

    return with_text


def run(*arguments):
    call_command("import_sacct", *map(str, arguments), stdout=(printed := io.StringIO()))
    return printed.getvalue()


def read(path, zone=UTC):
    return read_history(path, zone=zone).runs


def test_it_loads_past_use_once_charges_nothing_and_says_what_it_skipped(lab, file):
    lab.fund_halves()

    first, again = run(file(SAMPLE)), run(file(SAMPLE))

    uses = outside_use(Cluster.objects.get())
    assert [(use.owner, use.gpu_seconds) for use in uses] == [("carol", 16 * HOUR), ("dave", HOUR / 2)]
    assert set(LedgerEntry.objects.values_list("kind", flat=True)) == {"grant"}
    assert "steps of jobs: 1" in first
    assert "jobs that have not ended: 1" in first
    assert "jobs that were given no GPU: 2" in first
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


@pytest.mark.parametrize(
    "saved",
    [
        SAMPLE.replace("|train|", '|"a|b | c|'),
        SAMPLE.replace("|", ";").replace("\n", "\r\n"),
        "GPU jobs of February\n\n" + SAMPLE.replace(HEADER, HEADER.upper()),
        SAMPLE + SAMPLE,
        SAMPLE.replace("\n", "|\n"),
        SAMPLE.replace("2027-02-13T", "13/02/2027 "),
        SAMPLE.replace("2027-02-13T", "2/13/27 "),
        SAMPLE.replace("2027-02-13T", "13 Feb 2027 "),
    ],
    ids=["name", "semicolons", "title", "joined", "-p", "day first", "month first", "month's name"],
)
def test_a_file_as_people_save_it_reads_the_same(file, saved):
    assert read(file(saved)) == read(file(SAMPLE))


def test_a_job_over_the_end_of_summer_time_keeps_its_length(file):
    text = "JobID|User|Start|End|AllocTRES\n7|carol|2026-10-25T02:50:00|2026-10-25T02:10:00|gres/gpu=1"

    assert read(file(text), ZoneInfo("Europe/Oslo"))[0].length_s == 1200


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (SAMPLE.replace("2027-02-13T", "03/02/2027 "), "line 2: .* whether day or month comes first"),
        (SAMPLE.replace("2027-02-13T11:00:00", "11:00:00"), "line 2: end must be a date and time"),
        (SAMPLE.replace("T11:00", "T07:00"), "line 2: it ends before it starts"),
        (SAMPLE.replace("|AllocTRES", "|ReqTRES"), "the header lacks alloctres"),
        (SAMPLE.replace("JobID|", "Id|"), "the header lacks jobid"),
        (f"{HEADER}|Comment\n{TRAIN}|a|b", "line 2: it has more cells than the header"),
        (HEADER, "has no ended GPU job"),
    ],
    ids=["day or month", "no date", "backwards", "no resources", "no id", "stray separator", "empty"],
)
def test_a_file_that_cannot_be_read_is_refused_with_the_cause_and_loads_nothing(lab, file, text, cause):
    with pytest.raises(CommandError, match=cause):
        run(file(text))

    assert not OutsideRun.objects.exists()
