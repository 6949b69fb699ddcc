"""examples/train.py, with two ranks under torchrun on CPU."""

import json
import shutil
from pathlib import Path

import pytest

from tests.portal_process import ROOT
from tests.waiting import wait_for

pytestmark = pytest.mark.torch

STEPS = 3000


def test_preempted_twice_it_ends_with_the_weights_of_an_undisturbed_run(live, terminal):
    import torch

    shutil.copy(ROOT / "examples" / "train.py", terminal.folder)
    terms = ["--gpus", 2, "--slice", "1h", "--notice", "none"]
    command = ["torchrun", "train.py", "--steps", STEPS, "--save-every", 70]

    def submit():
        return json.loads(terminal.run("run", "--json", *terms, "--", *command))["id"]

    def final_state(job_id):
        terminal.run("logs", "-f", job_id)
        folder = Path(live.get(f"job-files/{job_id}/")["folder"])
        return torch.load(folder / "checkpoints/latest/state.pt")

    disturbed = submit()
    for number in (1, 2):
        wait_for(lambda n=number: any(run["saved_at"] for run in live.runs(disturbed)[n - 1 :]), 120)
        live.post("alice", f"jobs/{disturbed}/drill/")
    resumed, undisturbed = final_state(disturbed), final_state(submit())

    assert [run["phase"] for run in live.runs(disturbed)] == ["preempted", "preempted", "finished"]
    assert "Run 3 begins at step 0" not in terminal.run("logs", disturbed)
    assert resumed["step"] == undisturbed["step"] == STEPS
    torch.testing.assert_close(resumed["network"], undisturbed["network"], rtol=0, atol=0)
