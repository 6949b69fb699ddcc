"""examples/train.py, with two ranks under torchrun on CPU."""

import json
import shutil
import sys
from pathlib import Path

import pytest

from tests.cli.terminal import Terminal
from tests.live_lab import LiveLab
from tests.portal_process import ROOT, PortalProcess
from tests.waiting import wait_for

pytestmark = pytest.mark.torch

STEPS = 3000


def test_preempted_twice_it_ends_with_the_weights_of_an_undisturbed_run(tmp_path):
    try:
        import torch
    except ImportError:
        pytest.fail("This needs PyTorch: .venv/bin/pip install -r .ci/requirements-torch.txt", pytrace=False)

    with PortalProcess() as portal:
        live = LiveLab(portal, "local", {"virtual_nodes": 1, "virtual_gpus": 2})
        terminal = Terminal(live, tmp_path, PATH=f"{Path(sys.executable).parent}:/usr/bin:/bin")
        (tmp_path / "gpuportal_job.py").write_text(terminal.run("job-module"))
        shutil.copy(ROOT / "examples" / "train.py", tmp_path)
        command = ["torchrun", "train.py", "--steps", STEPS, "--save-every", 70]

        def submit():
            return json.loads(terminal.run("run", "--json", "--gpus", 2, "--notice", "none", "--", *command))[
                "id"
            ]

        def final_state(job_id):
            terminal.run("logs", "-f", job_id)
            (file,) = portal.data_dir.glob(f"local/jobs/*-{job_id}/checkpoints/latest/state.pt")
            return torch.load(file)

        disturbed = submit()
        for number in (1, 2):
            wait_for(lambda n=number: any(run["saved_at"] for run in live.runs(disturbed)[n - 1 :]), 120)
            live.post("alice", f"jobs/{disturbed}/drill/")
        resumed, undisturbed = final_state(disturbed), final_state(submit())

        assert [run["phase"] for run in live.runs(disturbed)] == ["preempted", "preempted", "finished"]
        assert "Run 3 begins at step 0" not in terminal.run("logs", disturbed)
    assert resumed["step"] == undisturbed["step"] == STEPS
    torch.testing.assert_close(resumed["network"], undisturbed["network"], rtol=0, atol=0)
