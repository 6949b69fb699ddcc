"""What every backend must do. tests/slurm and tests/kubernetes run these too, with their own `cluster`."""

from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from shlex import quote

import pytest

from gpuportal import limits
from scheduling.backends.protocol import FilesReport, LogChunk, RunState
from tests.backends.harness import AWAIT_NOTICE, STAY

WORK = "while [ $((steps += 1)) -lt 6000 ]; do sleep 0.05; done"
COUNT_START = 'echo started >> "$GPUPORTAL_CHECKPOINT_DIR/starts"'
SHOW_STARTS = 'cat "$GPUPORTAL_CHECKPOINT_DIR/starts" 2>/dev/null || true'

# Programs of their own, below the shell that the portal starts. The signal follows the file closely.
IGNORES = "sh -c " + quote(f"trap '' TERM; echo ready; {AWAIT_NOTICE}; sleep 1; echo complete")
CATCHES = "sh -c " + quote(f"trap 'exit 0' TERM; echo ready; {WORK}")
DIES = "sh -c " + quote(f"echo ready; {WORK}")


@pytest.fixture(params=["shared", "isolated"])
def cluster(request):
    return request.getfixturevalue(request.param)


def test_an_unknown_run_is_left_out_and_has_an_empty_log(cluster):
    assert cluster.backend.observe([cluster.ref()]).runs == {}
    assert cluster.backend.read_log(cluster.ref()) == LogChunk("", 0, 0)


def test_exit_code_and_both_streams_are_kept(cluster):
    report = cluster.run("echo out; echo err >&2; echo by name > /dev/stderr; exit 3")

    assert (report.state, report.exit_code, report.noticed) == (RunState.EXITED, 3, False)
    assert report.ended_at.tzinfo is not None
    assert cluster.log() == "out\nerr\nby name\n"


def test_each_rank_is_told_its_place_and_cannot_override_it(cluster):
    ranks = cluster.ranks(nodes=2, gpus=2)
    command = "echo $GPUPORTAL_JOB $GPUPORTAL_RUN $GPUPORTAL_NODE_RANK/$GPUPORTAL_NODES $OWN"

    cluster.run(command, ranks=ranks[::-1], run_number=4, environment={"OWN": "mine", "GPUPORTAL_RUN": "9"})

    assert [cluster.log(rank=rank) for rank in (0, 1)] == ["job-1 4 0/2 mine\n", "job-1 4 1/2 mine\n"]


def test_each_rank_has_what_torchrun_needs(cluster):
    command = "echo $PET_NODE_RANK $PET_NNODES $PET_NPROC_PER_NODE $WORLD_SIZE $MASTER_ADDR $MASTER_PORT"

    cluster.run(command, ranks=cluster.ranks(nodes=2, gpus=2))

    first, second = (cluster.log(rank=rank).split() for rank in (0, 1))
    assert (first[:4], second[:4]) == (["0", "2", "2", "4"], ["1", "2", "2", "4"])
    assert first[4:] == second[4:]
    assert len(first) == 6


def test_a_run_without_gpus_sees_none_and_is_known_by_its_key_after_a_restore(cluster):
    rank = replace(cluster.ranks()[0], gpu_uuids=[], cpus=2, memory_mb=200)
    command = f'echo "[${{CUDA_VISIBLE_DEVICES-all}}]" $NVIDIA_VISIBLE_DEVICES $OMP_NUM_THREADS ready; {STAY}'
    theirs = {"CUDA_VISIBLE_DEVICES": "0", "NVIDIA_VISIBLE_DEVICES": "all"}

    cluster.start_until_ready(command, ranks=[rank], environment=theirs)
    unknown = [each.gpus for each in cluster.backend.observe([]).outside if each.run_key == cluster.ref().key]
    cluster.stop(grace_s=0)
    cluster.wait_for_end()

    assert cluster.log().startswith("[] void 2 ready\n")
    assert unknown == [0]


def test_a_users_text_stays_text(cluster):
    text = "a 'b' \"c\" $(HOME) $$ `id` %j \\n\n#SBATCH --partition=other\n--gres=gpu:8\n- name: x"
    command = 'printf %s "$TEXT"\n#SBATCH --gpus=99\n'

    assert cluster.output_of(command, environment={"TEXT": text}) == text


def test_checkpoints_and_working_directory_carry_over_but_notice_and_done_do_not(cluster):
    save = 'echo saved > "$GPUPORTAL_CHECKPOINT_DIR/state"; echo kept > here; touch "$GPUPORTAL_DONE_FILE"'
    cluster.start_until_ready(f"{save}; echo ready; {STAY}")
    cluster.stop(grace_s=0)
    report = cluster.wait_for_end()
    assert (report.wrote_done_file, report.saved) == (True, True)

    resume = 'test ! -e "$GPUPORTAL_NOTICE_FILE" && cat "$GPUPORTAL_CHECKPOINT_DIR/state" here'
    assert cluster.output_of(resume, "run-2", run_number=2) == "saved\nkept\n"
    assert not cluster.report("run-2").wrote_done_file


def test_a_run_starts_once_however_often_it_is_started(cluster):
    launch = cluster.launch(COUNT_START)
    with ThreadPoolExecutor() as dispatchers:
        list(dispatchers.map(cluster.backend.start, [launch] * 4))
    cluster.wait_for_end()
    cluster.backend.start(launch)

    assert cluster.output_of(SHOW_STARTS, "run-2") == "started\n"


def test_a_run_that_was_stopped_first_never_starts(cluster):
    cluster.stop()

    cluster.start(COUNT_START)

    report = cluster.report()
    assert report is None or report.state == RunState.FAILED_TO_START
    assert cluster.output_of(SHOW_STARTS, "run-2") == ""


def test_a_job_that_saves_and_exits_0_was_noticed_but_is_not_done(cluster):
    cluster.start_until_ready(f"trap 'echo saving; exit 0' USR1; echo ready; {WORK}")
    cluster.stop(signal="SIGUSR1")

    report = cluster.wait_for_end()
    assert (report.exit_code, report.noticed, report.wrote_done_file) == (0, True, False)
    assert "saving" in cluster.log()


@pytest.mark.parametrize(
    ("command", "exit_code", "felt_signal"),
    [
        (IGNORES, 0, False),
        (CATCHES, 0, True),
        (DIES, 143, True),
        (f"{IGNORES} && echo second", 143, True),
    ],
    ids=["ignores", "catches", "dies", "ignores, then more"],
)
def test_only_a_command_that_the_signal_left_alone_did_not_feel_it(cluster, command, exit_code, felt_signal):
    cluster.start_until_ready(command)
    cluster.stop()

    report = cluster.wait_for_end()
    assert (report.exit_code, report.noticed, report.felt_signal) == (exit_code, True, felt_signal)
    assert report.saved is False
    assert ("complete" in cluster.log(), "second" in cluster.log()) == (IGNORES in command, False)


def test_the_notice_can_be_the_file_alone_which_holds_the_time_of_the_kill(cluster):
    cluster.start_until_ready(f'echo ready; {AWAIT_NOTICE}; cat "$GPUPORTAL_NOTICE_FILE"')
    kill_at = cluster.stop(signal="")

    report = cluster.wait_for_end()
    assert (report.exit_code, report.noticed, report.felt_signal) == (0, True, False)
    assert cluster.log() == f"ready\n{int(kill_at.timestamp())}\n"


def test_a_job_that_ignores_its_notice_is_killed_when_its_grace_ends(cluster):
    cluster.start_until_ready(f"trap '' TERM; echo ready; {STAY}")
    kill_at = cluster.stop(grace_s=1)
    cluster.stop(grace_s=200)  # cannot lengthen it

    report = cluster.wait_for_end()
    assert (report.exit_code, report.noticed) == (137, True)
    assert report.ended_at >= kill_at


def test_a_repeated_stop_shortens_the_grace_and_sends_no_second_signal(cluster):
    cluster.start_until_ready(f"trap 'echo signal' TERM; echo ready; {WORK}")
    cluster.stop()
    cluster.wait_for_log("signal")
    cluster.stop(grace_s=0.5)

    assert cluster.wait_for_end().exit_code == 137
    assert cluster.log().count("signal") == 1


def test_stopping_a_run_that_has_ended_changes_nothing(cluster):
    report = cluster.run("true")
    cluster.stop()

    assert cluster.report() == report


def test_a_failing_rank_stops_the_others_and_is_named(cluster):
    ranks = cluster.ranks(nodes=2)

    report = cluster.run(f"[ $GPUPORTAL_NODE_RANK = 1 ] && exit 7; {STAY}", ranks=ranks)

    assert (report.state, report.exit_code, report.failed_node) == (RunState.EXITED, 7, ranks[1].node)
    assert not report.shut_down


def test_a_rank_that_succeeds_leaves_the_others_running(cluster):
    command = f"echo ready; [ $GPUPORTAL_NODE_RANK = 0 ] && exit; {AWAIT_NOTICE}; echo still here"
    cluster.start_until_ready(command, ranks=cluster.ranks(nodes=2))
    cluster.stop(signal="")

    assert cluster.wait_for_end().exit_code == 0
    assert "still here" in cluster.log(rank=1)


def test_the_log_is_still_there_after_cleaning_up_twice(cluster):
    cluster.run("echo kept")
    cluster.backend.clean_up(cluster.ref())
    cluster.backend.clean_up(cluster.ref())

    assert cluster.log() == "kept\n"


def test_a_missing_working_directory_is_a_failed_start(cluster):
    report = cluster.run("true", working_directory="/no/such/folder")

    assert report.state == RunState.FAILED_TO_START
    assert "working directory" in report.error


def test_log_chunks_never_split_a_character(cluster):
    text = "é€😀" * 5
    cluster.run(f"printf {text}")

    chunks = [cluster.backend.read_log(cluster.ref(), start=0, limit=7)]
    while chunks[-1].text:
        chunks.append(cluster.backend.read_log(cluster.ref(), start=chunks[-1].end, limit=7))
    assert "".join(chunk.text for chunk in chunks) == text
    assert cluster.backend.read_log(cluster.ref(), limit=6) == LogChunk("😀", 41, 45)


def test_the_largest_command_and_variable_that_are_accepted_do_start(cluster):
    command = "echo ${#BIG} #" + "語" * ((limits.ARGUMENT_BYTES - 14) // 3)
    value = "x" * (limits.ARGUMENT_BYTES - len("BIG="))

    assert cluster.output_of(command, environment={"BIG": value}) == f"{len(value)}\n"


def test_a_run_that_the_dispatcher_does_not_know_is_outside_work_with_its_key(cluster):
    cluster.start_until_ready(f"echo ready; {STAY}")

    observation = cluster.backend.observe([])

    [work] = [work for work in observation.outside if not work.ended_at]
    assert (work.run_key, work.gpus, work.submission) == (cluster.ref().key, 1, None)
    assert sum(bool(gpu.outside_holder) for node in observation.nodes for gpu in node.gpus) == 1
    assert not [work for work in cluster.backend.observe([cluster.ref()]).outside if not work.ended_at]


# What ended jobs leave

MIB = 2**20
SAVE_AND_WORK = (
    f'head -c {2 * MIB} /dev/urandom >"$GPUPORTAL_CHECKPOINT_DIR/model"; '
    f"head -c {MIB} /dev/urandom >.result; mkdir -p 'read only/inner' && touch 'read only/inner/file' && "
    "chmod 555 'read only/inner' 'read only'; echo kept"
)


def mebibytes(reports):
    assert [report.problem for report in reports] == [""] * len(reports)
    return [round(report.size_bytes / MIB) for report in reports]


def test_a_jobs_checkpoints_and_work_are_measured_and_deleted_and_nothing_else(cluster):
    for job in ("first", "second"):
        cluster.output_of(SAVE_AND_WORK, job, job_key=job)
    cluster.output_of("true", "empty", job_key="empty")
    cluster.ref("unknown", job_key="unknown")

    measured = cluster.tidy("measure_folders", "first", "empty", "unknown", "second")
    assert mebibytes(measured) == [3, 0, 0, 3]
    assert measured[1] == FilesReport(size_bytes=0)
    for _ in range(2):
        assert cluster.tidy("delete_folders", "first", "unknown") == [FilesReport()] * 2

    assert mebibytes(cluster.tidy("measure_folders", "first", "second")) == [0, 3]
    assert cluster.log("first") == "kept\n"


def test_what_a_link_points_to_is_neither_counted_nor_deleted(cluster):
    cluster.output_of(SAVE_AND_WORK, "kept", job_key="kept")
    link = 'cd "$GPUPORTAL_CHECKPOINT_DIR" && ln -s ../../kept/checkpoints there && [ -s there/model ]'
    cluster.output_of(link, "linking", job_key="linking")

    assert mebibytes(cluster.tidy("measure_folders", "linking")) == [0]
    assert cluster.tidy("delete_folders", "linking") == [FilesReport()]
    assert mebibytes(cluster.tidy("measure_folders", "kept")) == [3]


def test_removing_logs_leaves_checkpoints_and_other_logs(cluster):
    cluster.output_of(SAVE_AND_WORK, "old", job_key="old")
    cluster.output_of("echo recent", "recent", job_key="recent")
    for key in ("old", "recent"):
        cluster.backend.clean_up(cluster.ref(key))

    for _ in range(2):
        assert cluster.tidy("remove_logs", "old", "unknown") == [FilesReport()] * 2

    assert [cluster.log("old"), cluster.log("recent")] == ["", "recent\n"]
    assert mebibytes(cluster.tidy("measure_folders", "old")) == [3]
