"""rank.sh tells a node's shutdown, which signals every process, from a job's own use of SIGTERM."""

import signal
from shlex import quote

import pytest

from scheduling.backends.rank import RankResult, report_of_gang
from tests.backends.rank_script import send
from tests.waiting import wait_for

WORK = "echo ready; for _ in $(seq 3000); do sleep 0.1; done"
SAVE = 'touch "$GPUPORTAL_CHECKPOINT_DIR/state"'
SAVES_AND_LEAVES = f"trap '{SAVE}; exit 0' TERM; {WORK}"


@pytest.mark.parametrize("order", [list, reversed])
@pytest.mark.parametrize(
    ("command", "exit_code"), [(SAVES_AND_LEAVES, 0), (WORK, 143)], ids=["saves", "dies"]
)
def test_a_shutdown_is_noted_and_is_no_success_to_the_engine(ranks, command, exit_code, order):
    rank = ranks.start(command).wait_until_ready()

    send(signal.SIGTERM, order(rank.processes()))

    result = rank.wait_for_end()
    assert (result.shut_down, result.exit_code, result.noticed) == (True, exit_code, False)
    assert rank.process.returncode == 75


def test_a_program_may_finish_its_save_after_its_shell_has_died(ranks):
    rank = ranks.start("sh -c " + quote(f"trap 'sleep 1; {SAVE}; exit' TERM; {WORK}")).wait_until_ready()

    send(signal.SIGTERM, rank.processes())

    assert rank.wait_for_end().saved


def test_a_save_in_a_jobs_first_moment_is_seen(ranks):
    assert [ranks.start(command).wait_for_end().saved for command in (SAVE, "true")] == [True, False]


def test_a_shutdown_is_noted_before_the_kill_that_follows_it(ranks):
    rank = ranks.start(f"trap '' TERM; {WORK}").wait_until_ready()

    send(signal.SIGTERM, rank.processes())

    assert wait_for(lambda: rank.result).shut_down
    assert rank.process.poll() is None


def test_a_job_that_had_written_its_done_file_is_a_success(ranks):
    rank = ranks.start(f'touch "$GPUPORTAL_DONE_FILE"; {WORK}').wait_until_ready()

    send(signal.SIGTERM, rank.processes())

    assert (rank.wait_for_end().done, rank.process.returncode) == (True, 0)


def test_a_shutdown_in_the_grace_of_a_notice_without_a_signal_is_felt(ranks):
    rank = ranks.start(f"trap 'exit 0' TERM; {WORK}").wait_until_ready()
    (rank.folder / "order").write_text(f"{2**32} 0\n")
    wait_for((rank.folder / "own/notice").exists)

    send(signal.SIGTERM, rank.processes())

    result = rank.wait_for_end()
    assert (result.exit_code, result.noticed, result.felt_signal) == (0, True, True)


@pytest.mark.parametrize("command", ["trap '' TERM; kill 0", "kill $PPID"])
def test_a_job_that_signals_its_group_or_its_parent_ends_as_any_other(ranks, command):
    rank = ranks.start(command)

    result = rank.wait_for_end()
    assert (result.shut_down, result.exit_code, rank.process.returncode) == (False, 0, 0)


def test_a_signal_to_every_shell_is_no_shutdown(ranks):
    rank = ranks.start(SAVES_AND_LEAVES).wait_until_ready()

    send(signal.SIGTERM, rank.processes(named="sh"))

    assert (rank.wait_for_end().shut_down, rank.process.returncode) == (False, 0)


def test_a_gang_blames_the_node_that_shut_down_and_not_the_rank_that_missed_it():
    report = report_of_gang(
        {"n1": RankResult(1, ended_at=5), "n2": RankResult(0, ended_at=9, shut_down=True)}
    )

    assert (report.shut_down, report.failed_node) == (True, "n2")
