"""The manual's recipes on a real portal, under the default notice. thorough/ has more ways to run them."""

import pytest

from tests.training.recipes import EXPORT, HUGGINGFACE, LIGHTNING, STEPS, drilled, phases, steps

pytestmark = pytest.mark.torch


@pytest.mark.parametrize(
    ("script", "command", "gpus", "options"),
    [
        pytest.param(LIGHTNING, "python train.py", 2, ["--gpus-per-node", 1], id="lightning-on-two-nodes"),
        pytest.param(HUGGINGFACE, "torchrun train.py", 2, [], id="huggingface-under-torchrun"),
    ],
)
def test_a_drilled_recipe_takes_each_step_once_and_exports_once(
    live, terminal, script, command, gpus, options
):
    runs, notes = drilled(live, terminal, command, script, at="step 14", gpus=gpus, options=options)

    assert notes == [steps(1, 14), steps(15, STEPS) + EXPORT]
    assert phases(runs) == ["preempted", "finished"]
    assert runs[0]["saved_at"]
