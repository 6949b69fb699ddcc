"""The small languages that Slurm writes its fields in."""

from dataclasses import replace

import pytest

from scheduling.backends.slurm.marks import Mark, with_refusal, without_refusal
from scheduling.backends.slurm.reading import fields
from scheduling.backends.slurm.reading.log_paths import log_path_of
from scheduling.backends.slurm.reading.records import Record
from scheduling.backends.slurm.sbatch_jobs.constraints import Unplannable, plain_features, satisfies
from scheduling.backends.slurm.sbatch_jobs.dependencies import Dependencies


def record(id, state="RUNNING", *, raw_id=None, **details):
    times = {"submitted_at": fields.EPOCH, "started_at": None, "ended_at": None}
    usual = {"name": "train", "owner": "alice", "account": "", "partition": "gpu", "mark": Mark(), **times}
    return Record(
        raw_id or id, id, state=state, exit_code=0, nodes=[], resources="", details=details, **usual
    )


@pytest.mark.parametrize(
    ("value", "number", "is_set"),
    [
        (5, 5, True),
        (0, 0, True),
        (None, 0, False),
        ({"set": True, "infinite": False, "number": 5}, 5, True),
        ({"set": True, "infinite": False, "number": 0}, 0, True),
        ({"set": False, "infinite": True, "number": 0}, 0, False),
    ],
)
def test_numbers(value, number, is_set):
    assert (fields.number(value), fields.is_set(value)) == (number, is_set)


def test_moments():
    assert fields.moment("60") == fields.moment(60) == fields.EPOCH.replace(minute=1)
    assert [fields.moment(value) for value in (0, "0", "Unknown", "None", None)] == [None] * 5
    assert fields.moment(2**62).year > 2200


@pytest.mark.parametrize(
    ("value", "code"), [("0:0", 0), ("7:0", 7), ("0:9", 137), (0, 0), (1792, 7), (9, 137), (0x80 | 11, 139)]
)
def test_exit_codes(value, code):
    assert fields.exit_code(value) == code


@pytest.mark.parametrize(
    ("field", "count"),
    [
        ("", 0),
        ("gres:gpu", 1),
        ("gres:gpu:0", 0),
        ("gres:gpu:a100", 1),
        ("gres/gpu:a100:2", 2),
        ("cpu=4,gres/gpu=2", 2),
        ("gres/gpu=3,gres/gpu:a100=2,gres/gpu:h100=1", 3),
        ("gpu:a100:2(S:0,1),gpu:1g.10gb:7(S:0)", 9),
        ("gres/gpumem=4,gres/gpuutil=9,gres:shard:2", 0),
    ],
)
def test_gpu_counts(field, count):
    assert fields.gpu_count(field) == count


def test_gpu_types_and_indices():
    detail = "gpu:a100:3(IDX:0-1,4),nic:1(IDX:7),gpu:2080:1(IDX:6)"

    assert fields.gpus_by_type(detail) == [("a100", 3), ("2080", 1)]
    assert fields.gpu_indices(detail) == [0, 1, 4, 6]


def test_totals_give_memory_in_mb():
    total = "cpu=6,gres/gpumem=9G,mem=1.50G,node=2"

    assert [fields.resource(total, name) for name in ("cpu", "mem", "node", "billing")] == [6, 1536, 2, 0]


@pytest.mark.parametrize(
    ("hostlist", "names"),
    [
        ("", ""),
        ("login,gpu[08-10,12]", "login gpu08 gpu09 gpu10 gpu12"),
        ("n[9-10]-ib", "n9-ib n10-ib"),
        ("r[1-2]n[1-2]", "r1n1 r1n2 r2n1 r2n2"),
    ],
)
def test_host_lists(hostlist, names):
    assert fields.node_names(hostlist) == names.split()


def test_ranges_have_steps_and_a_bound():
    assert fields.numbers("0-2,8,10-14:2") == [0, 1, 2, 8, 10, 12, 14]
    assert fields.numbers("0-4000000000", most=3) == [0, 1, 2]
    assert len(fields.node_names("n[0-999999]x[0-999999]")) == fields.MOST_NODES


@pytest.mark.parametrize(
    ("constraint", "features"), [("", []), ("a", ["a"]), ("a&b,c", ["a", "b", "c"]), ("a|b", None)]
)
def test_a_constraint_that_asks_for_all_of_its_features_is_plain(constraint, features):
    assert plain_features(constraint) == features


@pytest.mark.parametrize(
    ("constraint", "is_met"),
    [("a|x", True), ("x|y", False), ("a|x&y", False), ("a|(x&y)", True), ("(x|b)&(a|y)", True)],
)
def test_constraints_are_read_from_left_to_right(constraint, is_met):
    assert satisfies({"a", "b"}, constraint) == is_met


@pytest.mark.parametrize("constraint", ["[a|b]", "a*2", "(" * 2000])
def test_constraints_that_cannot_be_planned(constraint):
    with pytest.raises(Unplannable):
        satisfies({"a"}, constraint)


def test_a_mark_keeps_the_hooks_notes_through_a_release_except_the_hold():
    submitted = Mark.parse("gpuportal hold exclusive gpus=2")

    released = Mark.parse(submitted.for_run("lab-7-1", 3))

    assert released == Mark(frozenset({"exclusive", "gpus=2"}), "lab-7-1", 3)
    assert released.gpus == 2
    assert Mark.parse(released.for_run("lab-7-2", 4)) == replace(released, run_key="lab-7-2", restarts=4)


@pytest.mark.parametrize("text", ["", "gpuportal", "hold run=lab-7-1/0"])
def test_an_administrators_own_comment_is_no_mark(text):
    assert Mark.parse(text) == Mark()


@pytest.mark.parametrize("comment", ["", "slice=20m", "a | b\nc"])
@pytest.mark.parametrize("reason", ["", "Not your project.", "There is no project named a | b."])
def test_a_refusal_is_shown_and_taken_back_without_changing_the_owners_comment(comment, reason):
    assert without_refusal(with_refusal(comment, reason)) == (comment, reason)


@pytest.mark.parametrize(
    ("id", "pattern", "path"),
    [
        ("12", "", "/lab/slurm-12.out"),
        ("10_3", "", "/lab/slurm-10_3.out"),
        ("10_3", "/logs/%u/%x-%A-%3a-%j.log", "/logs/alice/train-10-003-12.log"),
        ("12", "out/%N.%t.100%%.%q", "/lab/out/n1.0.100%.%q"),
    ],
)
def test_log_paths(id, pattern, path):
    details = {"batch_flag": True, "batch_host": "n1", "current_working_directory": "/lab"}

    assert log_path_of(record(id, raw_id="12", standard_output=pattern, **details)) == path


def test_an_interactive_job_has_no_log():
    assert log_path_of(record("12", batch_flag=False)) == ""


@pytest.mark.parametrize(
    ("dependency", "is_met"),
    [
        ("afterok:1(unfulfilled)", True),
        ("afterok:2(unfulfilled)", False),
        ("afterany:2(unfulfilled)", True),
        ("afterany:3(unfulfilled)", False),
        ("afterok:1(unfulfilled),afterany:3(unfulfilled)", False),
        ("afterok:2(failed)?afterok:1(unfulfilled)", True),
        ("afterok:4_0(unfulfilled)", True),
        ("afterok:4_*(unfulfilled)", False),
        # It has exited, but on a notice, and the portal may yet put it back.
        ("afterok:6(unfulfilled)", False),
        # Left to Slurm: a job that it has forgotten, and the rarer kinds.
        ("afterok:99(unfulfilled)", False),
        ("afternotok:2(unfulfilled)", False),
    ],
)
def test_dependencies(dependency, is_met):
    array = [record("4_0", "COMPLETED", raw_id="5"), record("4", "PENDING")]
    queue = [record("1", "COMPLETED"), record("2", "FAILED"), record("3"), record("6", "COMPLETED"), *array]

    assert Dependencies(queue, unsettled=["6"]).is_met(dependency, of=record("9", "PENDING")) == is_met


@pytest.mark.parametrize(("first", "may_start"), [("RUNNING", []), ("PENDING", ["1"]), ("FAILED", ["2"])])
def test_one_singleton_may_start_at_a_time(first, may_start):
    queue = [record("1", first), record("2", "PENDING"), record("3", "PENDING")]

    dependencies = Dependencies(queue)

    assert [job.id for job in queue if dependencies.is_met("singleton(unfulfilled)", of=job)] == may_start
