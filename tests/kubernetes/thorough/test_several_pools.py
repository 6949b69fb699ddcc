import pytest

from tests.kubernetes.sandbox import NODES
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.several_pools.story import add_second_pool, move_between_pools

pytestmark = pytest.mark.kubernetes


def test_a_job_resumes_in_another_pool_on_the_same_volume(sandbox):
    first, second = (sandbox.options | {"node_selector": f"rack=rack-of-{node}"} for node in NODES)
    with PortalProcess() as portal:
        lab = LiveLab(portal, "kubernetes", first)
        add_second_pool(lab, "kubernetes", second)
        move_between_pools(lab, image="registry.test/trainer:1")
