"""The tutorial's experiment, on this machine."""

import pytest

from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.tutorial import follow_tutorial

pytestmark = pytest.mark.torch


def test_the_experiment_goes_from_data_through_a_preemption_to_the_finished_models(tmp_path):
    with PortalProcess() as portal:
        follow_tutorial(LiveLab(portal, "local", {"virtual_nodes": 1, "virtual_gpus": 8}), tmp_path)
