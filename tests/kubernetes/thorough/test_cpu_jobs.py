"""Jobs without GPUs under a whole portal. A node has 4 GPUs and 32 CPUs, and is a pool."""

import pytest

from tests.competition import PATIENCE_S
from tests.kubernetes.sandbox import GPU, NODES
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess
from tests.several_pools.story import add_second_pool
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes


def test_they_are_free_take_any_pool_with_room_and_yield_to_gpus(sandbox):
    def submit(command, **terms):
        return lab.submit("bob", image="registry.test/trainer:1", command=command, **terms)

    def await_log(job, run, text):
        wait_for(lambda: len(lab.runs(job)) >= run, PATIENCE_S)
        wait_for(lambda: text in lab.get(f"jobs/{job}/log/?run={run}")["text"], PATIENCE_S)

    first, second = (sandbox.options | {"node_selector": f"rack=rack-of-{node}"} for node in NODES)
    with PortalProcess() as portal:
        lab = LiveLab(portal, "kubernetes", first)
        add_second_pool(lab, "kubernetes", second)

        says = 'echo "$OMP_NUM_THREADS-$CUDA_VISIBLE_DEVICES-$NVIDIA_VISIBLE_DEVICES"; exec sleep 600'
        large = submit(says, gpus=0, cpus=32, pool="h100,a100")
        await_log(large, 1, "32--void")
        [pod] = sandbox.pods()
        limits = pod["spec"]["containers"][0]["resources"]["limits"]
        assert (pod["spec"]["nodeName"], limits["cpu"], limits.get(GPU, "0")) == (NODES[0], "32", "0")

        with_gpus = submit("echo trains; exec sleep 600", gpus=4, slice="1h")
        await_log(with_gpus, 1, "trains")
        await_log(large, 2, "32--void")
        runs = lab.runs(large)
        assert [run["pool"] for run in runs] == ["h100", "a100"]
        assert (runs[0]["phase"], {run["charged_gpu_seconds"] for run in runs}) == ("preempted", {0})

        small = submit("true", gpus=0)
        wait_for(lambda: lab.state(small) == "finished", PATIENCE_S)
        assert (lab.state(with_gpus), len(lab.runs(with_gpus))) == ("running", 1)

        session = submit("", gpus=0, session="shell", pool="a100,h100")
        wait_for(lambda: lab.state(session) == "running", PATIENCE_S)
        wait_for(lambda: lab.post("bob", f"jobs/{session}/session/")["stage"] == "ready", PATIENCE_S)
        assert lab.runs(session)[0]["pool"] == "h100"
        assert portal.manage("verify") == "The books add up.\n"
