"""The tutorial's experiment, on Slurm. It needs PyTorch too."""

import pytest

from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.tutorial import follow_tutorial

pytestmark = pytest.mark.slurm


def test_the_experiment_goes_from_data_through_a_preemption_to_the_finished_models(slurm):
    slurm.run("scontrol", "update", "NodeName=n2", "State=DRAIN", "Reason=The tutorial's pool has 8 GPUs")
    with PortalProcess() as portal:
        follow_tutorial(LiveLab(portal, "slurm", slurm.options), slurm.work)
