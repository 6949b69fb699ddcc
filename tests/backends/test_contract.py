"""What every backend must do. tests/slurm and tests/kubernetes run these too, with their own `cluster`."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from scheduling.backends.protocol import LogChunk, RunState
from tests.backends.harness import AWAIT_NOTICE, STAY

WORK = "while [ $((steps += 1)) -lt 6000 ]; do sleep 0.05; done"
COUNT_START = 'echo started >> "$GPUPORTAL_CHECKPOINT_DIR/starts"'
SHOW_STARTS = 'cat "$GPUPORTAL_CHECKPOINT_DIR/starts" 2>/dev/null || true'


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


def test_a_users_text_stays_text(cluster):
    text = "a 'b' \"c\" $(HOME) $$ `id` %j \\n\n#SBATCH --partition=other\n--gres=gpu:8\n- name: x"
    command = 'printf %s "$TEXT"\n#SBATCH --gpus=99\n'

    assert cluster.output_of(command, environment={"TEXT": text}) == text


def test_checkpoints_and_working_directory_carry_over_but_notice_and_done_do_not(cluster):
    save = 'echo saved > "$GPUPORTAL_CHECKPOINT_DIR/state"; echo kept > here; touch "$GPUPORTAL_DONE_FILE"'
    cluster.start_until_ready(f"{save}; echo ready; {STAY}")
    cluster.stop(grace_s=0)
    assert cluster.wait_for_end().wrote_done_file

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


def test_the_notice_can_be_the_file_alone_which_holds_the_time_of_the_kill(cluster):
    cluster.start_until_ready(f'echo ready; {AWAIT_NOTICE}; cat "$GPUPORTAL_NOTICE_FILE"')
    kill_at = cluster.stop(signal="")

    report = cluster.wait_for_end()
    assert (report.exit_code, report.noticed) == (0, True)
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
