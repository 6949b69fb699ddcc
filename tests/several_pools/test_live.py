import pytest

from tests.cli.terminal import Screen, Terminal
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.several_pools.story import add_second_pool, move_between_pools

pytestmark = pytest.mark.live


def test_a_job_and_a_shell_take_any_pool_of_this_machine(tmp_path):
    virtual = {"virtual_nodes": 1, "virtual_gpus": 2}
    with PortalProcess() as portal:
        lab = LiveLab(portal, "local", virtual)
        add_second_pool(lab, "local", virtual)
        move_between_pools(lab)

        for gpus, greeting in ((1, "left. Leave to free the GPUs."), (0, "no GPUs. Leave to free the CPUs.")):
            terminal = Terminal(lab, tmp_path, "bob")
            with Screen(terminal, "shell", "--pool", "A100, h100", "--gpus", gpus, "--", "exit 3") as screen:
                screen.expect(greeting)
                assert screen.process.wait(30) == 3
            assert lab.runs(lab.get("jobs/")["results"][0]["id"])[0]["pool"] == "a100"
