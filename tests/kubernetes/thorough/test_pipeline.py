"""A pipeline from the real command, on Kubernetes. Pods cannot see its folder, so its code is a snapshot."""

import json

import pytest

from tests.cli.terminal import Terminal
from tests.live_lab import LiveLab
from tests.pipelines.story import mend_a_failed_step
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.kubernetes

STUDY = """\
image: registry.test/trainer:1
slice: 10m
steps:
  prepare:
    command: echo 10 > "$GPUPORTAL_CHECKPOINT_DIR/data"
  train:
    after: prepare
    sweep: {N: 1..2}
    max_running: 1
    command: sh train.sh
  evaluate:
    after: train
    command: for each in $GPUPORTAL_PARENTS; do cat "$each/model"; done
"""
TRAIN = 'echo $(($(cat "$GPUPORTAL_PARENTS_OF_PREPARE/data") * N)) > "$GPUPORTAL_CHECKPOINT_DIR/model"\n'


def test_each_step_reads_what_its_parents_made_and_runs_the_code_as_it_was_submitted(sandbox, tmp_path):
    (tmp_path / "study.yaml").write_text(STUDY)
    (tmp_path / "train.sh").write_text(TRAIN)
    with PortalProcess() as portal:
        terminal = Terminal(LiveLab(portal, "kubernetes", sandbox.options), tmp_path)
        made = json.loads(terminal.run("run", "--file", "study.yaml", "--snapshot", "--json"))
        (tmp_path / "train.sh").write_text("exit 1")

        terminal.run("wait", "--pipeline", made["id"], "--timeout", "100s")

        assert terminal.run("logs", made["steps"][-1]["job"]).split()[-2:] == ["10", "20"]


def test_a_stuck_pipeline_goes_on_once_its_failed_step_is_mended(sandbox, tmp_path):
    with PortalProcess() as portal:
        live = LiveLab(portal, "kubernetes", sandbox.options)
        mend_a_failed_step(live, Terminal(live, tmp_path), "--image", "registry.test/trainer:1")
