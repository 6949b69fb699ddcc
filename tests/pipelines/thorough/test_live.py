import pytest

from tests.cli.terminal import Terminal
from tests.live_lab import LiveLab
from tests.pipelines.story import mend_a_failed_step
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.live


def test_a_stuck_pipeline_goes_on_once_its_failed_step_is_mended(tmp_path):
    with PortalProcess() as portal:
        live = LiveLab(portal, "local", {"virtual_nodes": 1, "virtual_gpus": 2})
        mend_a_failed_step(live, Terminal(live, tmp_path))
