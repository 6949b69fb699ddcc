"""Whatever a parser is given, it returns something sound or refuses it with a cause."""

import json
import random
from datetime import UTC
from io import BytesIO

import pytest

from budgets.rollover.sheets import read_weights
from budgets.services.rollover import preview_rollover
from gpuportal.cli.errors import Failure
from gpuportal.cli.submitting.job_file import read_job_file
from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import LONGEST_S, format_duration, parse_duration
from gpuportal.core.lib.tables import InputError
from scheduling.backends.slurm.reading import fields
from scheduling.sacct.jobs import MOST_GPUS
from scheduling.sacct.reading import read_history
from scheduling.sacct.workload import write_as_workload
from scheduling.simulator.files.reading import read_workload
from scheduling.simulator.files.reading_runs import read_runs
from tests.lab import days
from tests.sacct.samples import HEADER, SAMPLE, TRAIN, as_fixed_width, as_json

from .damage import EXAMPLES, check_message, damaged, only_refusing_with
from .memory import memory_cap


@pytest.mark.parametrize("sample", ["1h30m", " 1.5 hours ", "2d 3h 4m 5s"])
def test_durations(sample):
    for text in damaged(sample):
        with only_refusing_with(ValueError, text):
            seconds = parse_duration(text)
            assert 0 <= seconds <= LONGEST_S
            assert parse_duration(format_duration(seconds)) == seconds


# Slurm's fields refuse nothing, since one odd job must not hide a whole cluster.


@pytest.mark.parametrize("sample", ["gpu:a100:3(IDX:0-1,4),gpu:1(IDX:6)", "node=2,mem=1.5G,gres/gpu:a100=2"])
def test_slurms_gpu_fields(sample):
    for text in damaged(sample):
        with only_refusing_with((), text):
            assert 0 <= fields.gpu_count(text) <= sum(count for _, count in fields.gpus_by_type(text))
            assert len(fields.gpu_indices(text)) <= fields.MOST_GPUS_A_NODE
            assert all(0 <= fields.resource(text, name) < 2**63 for name in ("node", "mem"))


def test_gpus_are_read_as_slurm_writes_them():
    chance = random.Random(0)
    for _ in range(EXAMPLES):
        free = chance.sample(range(16), 16)
        kinds = chance.sample(["a100", "2080", "1g.10gb", "rtx_6000-ada"], chance.randint(1, 3))
        held = {kind: [free.pop() for _ in range(chance.randint(1, 4))] for kind in kinds}
        detail = [f"gpu:{kind}:{len(each)}(IDX:{','.join(map(str, each))})" for kind, each in held.items()]
        indices = [index for each in held.values() for index in each]
        total = [f"gres/gpu:{kind}={len(each)}" for kind, each in held.items()]
        total += [f"gres/gpu={len(indices)}", "cpu=8", "gres/gpumem=4G", "gres/shard=2"]
        chance.shuffle(total)

        assert fields.gpu_indices(",".join([*detail, "nic:1(IDX:7)"])) == indices
        assert fields.gpu_count(",".join(detail)) == fields.gpu_count(",".join(total)) == len(indices)


def test_slurms_host_lists():
    for text in damaged("login,gpu[08-10,12],r[1-2]n[1-2]-ib"):
        with only_refusing_with((), text):
            names = fields.node_names(text, most=50)
            assert len(names) <= 50
            assert all(0 < len(name) < 400 for name in names)


@pytest.mark.parametrize(
    "hostlist",
    ["n[0-99999]" * 1000, "x" * 10_000 + "[0-99999]", f"n[{'0' * 10_000}-99999]", "n[0-99999][]," * 1000],
    ids=["many brackets", "a long name", "long padding", "nothing in the end"],
)
def test_a_short_host_list_cannot_fill_the_memory(hostlist):
    with memory_cap(10):
        fields.node_names(hostlist)


SPREADSHEET = """\
JobID,User,Start,End,TimelimitRaw,AllocTRES
7,eve,13.02.2027 09:00,13 Feb 2027 11:00,60,gres/gpu=1"""


@pytest.mark.parametrize(
    "sample",
    [SAMPLE, f"{HEADER}\n{TRAIN}", SPREADSHEET, SAMPLE.replace("|", ","), as_fixed_width(SAMPLE), as_json()],
    ids=["all", "one", "saved", "commas", "fixed width", "json"],
)
@pytest.mark.filterwarnings("error")
def test_sacct(tmp_path, sample):
    path, read = tmp_path / "sacct.txt", 0
    for text in damaged(sample):
        path.write_text(text)
        with only_refusing_with((InputError, Refused), text):
            history = read_history(path, zone=UTC)
            for run in history.runs:
                assert run.submitted_at <= run.started_at < run.ended_at
                assert 1 <= run.gpus <= MOST_GPUS
                assert len(run.nodes) <= run.gpus
                assert "\0" not in "".join([run.user, run.account, *run.nodes])
            for remark in history.assumed:
                check_message(remark)
            if history.runs:
                write_as_workload(history, tmp_path)
                read += 1
    assert 0 < read < EXAMPLES


WORKLOAD = {
    "cluster.json": '{"nodes": 2, "gpus_per_node": 8, "until_s": 9000}',
    "budgets.csv": "account;gpus\nlab/chat;7,5\nvision;8\n",
    "jobs.csv": "job,submit_s,duration_s,gpus,account,user,slice_s,priority\na,0,600,9,lab/chat,eve,300,1\n",
    "runs.csv": "job,start_s,end_s,nodes,outcome\na,0,300,n1:8 n2:1,preempted\na,400,700,n1:1 n2:8,done\n",
}


@pytest.mark.parametrize("name", WORKLOAD)
def test_a_workload(tmp_path, name):
    for each, text in WORKLOAD.items():
        (tmp_path / each).write_text(text)
    assert len(read_runs(tmp_path / "runs.csv", read_workload(tmp_path))) == 2

    for text in damaged(WORKLOAD[name]):
        (tmp_path / name).write_text(text)
        with only_refusing_with(InputError, text):
            workload = read_workload(tmp_path)
            assert all(0 <= weight <= MOST_GPUS for weight in workload.weights.values())
            for run in read_runs(tmp_path / "runs.csv", workload):
                assert run.job.submit_s <= run.start_s <= run.end_s <= workload.until_s
                assert sum(run.placement.values()) == run.job.gpus


def test_a_rollover_sheet(lab):
    table = preview_rollover(actor=lab.director, account=lab.root, pool=lab.pool, period=days(9), weights={})
    for text in damaged('account,weight\nlanguage,"7.5"\nlanguage/chat,\nvision,8\n'):
        with only_refusing_with((), text):
            weights, errors = read_weights(BytesIO(text.encode()), "plan.csv", table)
            assert all(0 <= weight <= lab.pool.gpus for weight in weights.values())
            for error in errors:
                check_message(error)


def test_a_job_file(tmp_path):
    path = tmp_path / "job.yaml"
    for text in damaged("gpus: 8\ncommand: [python, a.py]\nenvironment:\n  A: 'b'\nsweep: {LR: [1, 2]}\n"):
        path.write_text(text)
        with only_refusing_with(Failure, text):
            terms = read_job_file(path)
            assert json.loads(json.dumps(terms)) == terms
            assert isinstance(terms.get("command", ""), str)
