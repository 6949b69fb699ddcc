"""The recipes of the first release keep resuming, with its copy of the job module and with today's."""

import shutil

import pytest

from tests.release.sources import RELEASES, unpack
from tests.training.recipes import (
    FOR_A_PLAIN_LOOP,
    FOR_HUGGINGFACE,
    FOR_LIGHTNING,
    STEPS,
    drilled,
    phases,
    recipe,
    steps,
)

pytestmark = pytest.mark.torch

# The example prints a line as it begins and as it saves, but none at each step.
FOR_THE_EXAMPLE = """
import sys, example, stand_ins

def batch_for(step, device, real=example.batch_for):
    stand_ins.note(f"step {step + 1}")
    return real(step, device)

example.batch_for = batch_for
sys.argv += ["--steps", str(stand_ins.STEPS)]
example.main()
"""


@pytest.fixture(scope="module")
def release(tmp_path_factory):
    return unpack(RELEASES[0], tmp_path_factory.mktemp("release"))


@pytest.mark.parametrize("module", ["released", "current"])
@pytest.mark.parametrize(
    ("beginning", "heading", "command", "gpus"),
    [
        pytest.param(FOR_A_PLAIN_LOOP, "Never restart from zero", "python train.py", 1, id="plain"),
        pytest.param(FOR_THE_EXAMPLE, None, "torchrun train.py", 2, id="pytorch"),
        pytest.param(FOR_LIGHTNING, "Lightning", "python train.py", 2, id="lightning"),
        pytest.param(FOR_HUGGINGFACE, "The Hugging Face Trainer", "torchrun train.py", 2, id="huggingface"),
    ],
)
def test_it_resumes(live, terminal, release, module, beginning, heading, command, gpus):
    if module == "released":
        shutil.copy(release / "gpuportal" / "job.py", terminal.folder / "gpuportal_job.py")
    shutil.copy(release / "examples" / "train.py", terminal.folder / "example.py")
    script = beginning + (recipe(heading, release) if heading else "")

    # That manual says to submit them with the notice file alone.
    runs, notes = drilled(
        live, terminal, command, script, at="step 14", gpus=gpus, options=["--notice", "none"]
    )

    assert notes == [steps(1, 14), steps(15, STEPS)]
    assert phases(runs) == ["preempted", "finished"]
