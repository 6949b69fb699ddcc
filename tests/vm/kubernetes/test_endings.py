"""How a real kubelet ends a run's Pods, and what it says after its machine has restarted."""

from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest

from scheduling.backends.protocol import RunState
from tests.backends.harness import STAY
from tests.kubernetes.harness import SAVES_ON_SIGTERM
from tests.kubernetes.kubelet import PODS
from tests.vm.kubernetes.conftest import template
from tests.vm.kubernetes.nodes import LOG_BYTES

pytestmark = pytest.mark.vm

# A kubelet renews its Lease every 10 s, and a busy one late.
HEARTBEAT = timedelta(seconds=30)


def test_a_failure_keeps_its_exit_code(kubernetes, record):
    assert kubernetes.run("exit 3").exit_code == 3
    record("failure")


def test_a_job_that_runs_out_of_memory_says_so(kubernetes, record):
    report = kubernetes.run("dd if=/dev/zero of=/dev/null bs=1000M count=1")

    assert (report.state, report.exit_code) == (RunState.EXITED, 137)
    assert report.error == "It ran out of memory on gpu-1."
    record("out_of_memory")


def test_an_eviction_loses_the_run(kubernetes, real, record):
    kubernetes.start_until_ready(SAVES_ON_SIGTERM)
    eviction = {"metadata": {"name": "gp-run-1-0"}, "deleteOptions": {"gracePeriodSeconds": 2}}

    real.call(
        "POST", f"{PODS}/gp-run-1-0/eviction", {"apiVersion": "policy/v1", "kind": "Eviction"} | eviction
    )

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.LOST, "gpu-1")
    assert "EvictionByEvictionAPI" in report.error
    record("eviction")


def test_an_eviction_for_filling_its_own_volume_is_the_jobs_failure(kubernetes, record):
    scratch = {"name": "scratch", "emptyDir": {"sizeLimit": "1Mi"}}
    kubernetes.reconfigure(
        pod_template=template(mounts=[{"name": "scratch", "mountPath": "/scratch"}], volumes=[scratch])
    )

    report = kubernetes.run("head -c 3000000 /dev/zero >/scratch/large; sleep 900")

    assert (report.state, report.exit_code) == (RunState.EXITED, 137)
    assert 'volume "scratch" exceeds the limit' in report.error
    record("full_volume")


def test_a_log_is_followed_through_its_rotation(kubernetes, real):
    half = f"head -c {LOG_BYTES // 2} /dev/urandom | base64 -w 1000"
    pause = "until [ -e /shared/jobs/{} ]; do sleep 1; done".format
    kubernetes.start_until_ready(f"{half}; echo ready; {pause('fill')}; {half}; {pause('end')}; echo the end")
    read_up_to = kubernetes.backend.read_log(kubernetes.ref()).end

    (real.volume / "jobs" / "fill").touch()
    kubernetes.wait_for(lambda: kubernetes.backend.read_log(kubernetes.ref()).end < read_up_to)
    (real.volume / "jobs" / "end").touch()

    assert kubernetes.wait_for_end().exit_code == 0
    kubernetes.backend.clean_up(kubernetes.ref())
    assert kubernetes.backend.read_log(kubernetes.ref(), start=read_up_to).text.endswith("the end\n")


def test_a_reboot_loses_the_run_though_its_job_saves_and_exits_0(kubernetes, nodes, record):
    kubernetes.start_until_ready(SAVES_ON_SIGTERM)

    with ThreadPoolExecutor() as beside:
        reboot = beside.submit(nodes["gpu-1"].reboot)
        kubernetes.wait_for(lambda: kubernetes.report() and reboot.done())
        reboot.result()
    back_at = datetime.now(UTC)

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.LOST, "gpu-1")
    assert report.ended_at < back_at - timedelta(seconds=15)  # it takes longer than that to boot
    record("reboot")
    nodes["gpu-1"].wait_until_ready()
    resume = 'cat "$GPUPORTAL_CHECKPOINT_DIR/state"'
    assert kubernetes.output_of(resume, "run-2", run_number=2) == "half\n"


def test_a_hard_reset_loses_the_run_as_of_when_the_machine_stopped(kubernetes, real, nodes, record):
    kubernetes.start_until_ready(f"sync; echo ready; {STAY}")

    nodes["gpu-1"].freeze()
    stopped_at = datetime.now(UTC)
    kubernetes.wait_for(
        lambda: kubernetes.report() and "gpuportal/silent" in str(real.pods()[0]["metadata"]["annotations"])
    )
    nodes["gpu-1"].reset()

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.LOST, "gpu-1")
    assert stopped_at - HEARTBEAT <= report.ended_at <= stopped_at
    record("hard_reset")
