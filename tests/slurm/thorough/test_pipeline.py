import pytest

from tests.cli.terminal import Terminal
from tests.live_lab import LiveLab
from tests.pipelines.story import mend_a_failed_step
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.slurm


def test_a_stuck_pipeline_goes_on_once_its_failed_step_is_mended(slurm):
    (folder := slurm.work / "study").mkdir(0o755)
    with PortalProcess() as portal:
        live = LiveLab(portal, "slurm", slurm.options)
        mend_a_failed_step(live, Terminal(live, folder))
