import pytest

from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.several_pools.story import add_second_pool, move_between_pools

pytestmark = pytest.mark.live


def test_a_job_resumes_in_another_pool_of_this_machine():
    virtual = {"virtual_nodes": 1, "virtual_gpus": 2}
    with PortalProcess() as portal:
        lab = LiveLab(portal, "local", virtual)
        add_second_pool(lab, "local", virtual)
        move_between_pools(lab)
