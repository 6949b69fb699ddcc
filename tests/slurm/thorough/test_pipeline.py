"""The story of tests/pipelines/story.py, on Slurm."""

import pytest

from tests.cli.terminal import Terminal
from tests.live_lab import LiveLab
from tests.pipelines.story import run_study
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.slurm


def test_a_pipeline_goes_on_after_a_retry_and_evaluates_only_what_finished(slurm):
    with PortalProcess() as portal:
        live = LiveLab(portal, "slurm", slurm.options)
        run_study(live, Terminal(live, slurm.work))
