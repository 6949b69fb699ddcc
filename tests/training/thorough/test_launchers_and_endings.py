"""The manual's recipes under each launcher, and with a notice that comes as training ends."""

import pytest

from tests.training.recipes import EXPORT, HUGGINGFACE, LIGHTNING, PLAIN_LOOP, STEPS, drilled, phases, steps

pytestmark = pytest.mark.torch

PYTHON, TORCHRUN = "python train.py", "torchrun train.py"
with_two_ranks = pytest.mark.parametrize(
    ("script", "command"), [(LIGHTNING, PYTHON), (HUGGINGFACE, TORCHRUN)], ids=["lightning", "huggingface"]
)


@pytest.mark.parametrize(
    ("script", "command", "gpus", "options"),
    [
        pytest.param(LIGHTNING, PYTHON, 4, [], id="lightning-starting-two-ranks-on-each-of-two-nodes"),
        pytest.param(LIGHTNING, TORCHRUN, 2, [], id="lightning-under-torchrun"),
        pytest.param(LIGHTNING, PYTHON, 2, ["--notice", "none"], id="lightning-with-the-file-alone"),
        pytest.param(HUGGINGFACE, PYTHON, 1, [], id="huggingface-alone"),
        pytest.param(HUGGINGFACE, TORCHRUN, 2, ["--gpus-per-node", 1], id="huggingface-on-two-nodes"),
        pytest.param(HUGGINGFACE, TORCHRUN, 2, ["--notice", "none"], id="huggingface-with-the-file-alone"),
    ],
)
def test_a_drilled_recipe_takes_each_step_once_and_exports_once(
    live, terminal, script, command, gpus, options
):
    command += ' && echo next program >>"notes-$GPUPORTAL_RUN"' if "none" in options else ""
    runs, notes = drilled(live, terminal, command, script, at="step 14", gpus=gpus, options=options)

    assert notes[0] == steps(1, 14)
    assert notes[1] == steps(15, STEPS) + EXPORT + ["next program"] * ("none" in options)
    assert phases(runs) == ["preempted", "finished"]
    assert runs[0]["saved_at"]


def test_the_plain_loop_resumes_under_the_default_notice(live, terminal):
    runs, notes = drilled(live, terminal, PYTHON, PLAIN_LOOP, at="step 14", gpus=1)

    assert notes == [steps(1, 14), steps(15, STEPS)]
    assert phases(runs) == ["preempted", "finished"]


def test_the_plain_loop_finishes_on_a_notice_in_its_last_step(live, terminal):
    runs, notes = drilled(live, terminal, PYTHON, PLAIN_LOOP, at=f"step {STEPS}", gpus=1)

    assert (phases(runs), notes) == (["finished"], [steps(1, STEPS)])


@with_two_ranks
@pytest.mark.parametrize("at", [f"step {STEPS}", EXPORT[0]])
def test_a_notice_at_the_very_end_lets_the_job_finish(live, terminal, script, command, at):
    runs, notes = drilled(live, terminal, command, script, at=at, gpus=2)

    assert notes == [steps(1, STEPS) + EXPORT]
    assert phases(runs) == ["finished"]


@with_two_ranks
def test_a_job_that_is_killed_in_its_export_is_not_finished(live, terminal, script, command):
    options = ["--grace", "5s", "-e", "NEVER_GO_ON=1"]
    runs, notes = drilled(live, terminal, command, script, at=EXPORT[0], gpus=2, options=options)

    assert phases(runs) == ["preempted", "finished"]
    assert notes[0] == steps(1, STEPS) + EXPORT[:1]
    assert notes[1] == (steps(STEPS, STEPS) if script == HUGGINGFACE else []) + EXPORT
