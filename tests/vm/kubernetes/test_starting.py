"""What a real kubelet makes of a run's Pods, and of those that it cannot start."""

import shlex

import pytest

from scheduling.backends.protocol import RunState, Severity
from tests.backends.harness import STAY
from tests.kubernetes.sandbox import TEMPLATE
from tests.vm.kubernetes.conftest import template
from tests.vm.kubernetes.nodes import IMAGE

pytestmark = pytest.mark.vm

LEAVE_A_MARK = "touch /shared/jobs/ran"


def test_a_job_has_its_owners_id_its_memory_and_no_privilege(kubernetes, record):
    [rank] = kubernetes.ranks()
    privileges = "grep -E '^(CapBnd|NoNewPrivs|Seccomp):' /proc/self/status | cut -f2"

    output = kubernetes.output_of(f"id -u; id -G; cat /sys/fs/cgroup/memory.max; {privileges}")

    assert output.split() == ["1", "1", str(rank.memory_mb * 2**20), "0" * 16, "1", "2"]
    record("finish")


def test_the_check_refuses_strict_groups_on_an_old_runtime(kubernetes):
    assert Severity.PROBLEM not in {finding.severity for finding in kubernetes.backend.check(governed=True)}

    kubernetes.reconfigure(pod_template=TEMPLATE, node_selector="kubernetes.io/hostname=gpu-1")

    [problem] = [
        each for each in kubernetes.backend.check(governed=True) if each.severity == Severity.PROBLEM
    ]
    assert "Upgrade it to containerd 2.0" in problem.text


def test_the_shipped_template_keeps_an_image_from_adding_groups(kubernetes):
    on_the_newest = {"ranks": kubernetes.ranks(nodes=2)[1:], "unix_account": "bin"}
    assert kubernetes.output_of("id -G", **on_the_newest) == "2 4242\n"

    kubernetes.reconfigure(pod_template=TEMPLATE)

    assert kubernetes.output_of("id -G", "run-2", **on_the_newest) == "2\n"


def test_a_gang_finds_its_rank_0_by_name(kubernetes):
    listen = "nc -l -p $MASTER_PORT -e echo hello from $(hostname)"
    call = "until nc $MASTER_ADDR $MASTER_PORT 2>/dev/null; do sleep 1; done"
    command = f"if [ $GPUPORTAL_NODE_RANK = 0 ]; then {listen}; else {call}; fi"

    kubernetes.output_of(command, ranks=kubernetes.ranks(nodes=2))

    assert kubernetes.log(rank=1) == "hello from rank-0\n"


def test_the_line_for_a_shell_works_and_a_sidecar_ends_with_the_job(kubernetes, real):
    kubernetes.reconfigure(
        pod_template=template(initContainers=[{"name": "side", "image": IMAGE, "restartPolicy": "Always"}])
    )
    kubernetes.start_until_ready("echo ready; until [ -e /tmp/enough ]; do sleep 1; done")
    line = shlex.split(kubernetes.backend.attach_command(kubernetes.ref(), rank=0, node="gpu-1"))

    real.plane.kubectl(*line[1:], "-c", "touch /tmp/enough")

    report = kubernetes.wait_for_end()
    assert (report.state, report.exit_code) == (RunState.EXITED, 0)


def test_a_pod_that_is_deleted_while_it_is_being_created_runs_no_command(kubernetes, real):
    kubernetes.start(LEAVE_A_MARK)
    # The kubelet has begun, and goes on until the container runs.
    kubernetes.wait_for(lambda: "startTime" in real.pods()[0]["status"])

    kubernetes.stop(grace_s=0)

    assert kubernetes.wait_for_end().state == RunState.FAILED_TO_START
    assert not (real.volume / "jobs" / "ran").exists()


def test_a_failed_pull_is_named_until_and_after_the_stop(kubernetes, record):
    kubernetes.start(STAY, image="localhost/absent:1")
    kubernetes.wait_for(lambda: "ImagePullBackOff" in kubernetes.report().error)
    assert not kubernetes.report().is_progressing

    kubernetes.stop(grace_s=0)

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.FAILED_TO_START, "gpu-1")
    assert "localhost/absent:1" in report.error
    record("failed_pull")


def test_a_pull_is_progress_for_as_long_as_it_is_under_way(kubernetes, nodes):
    nodes["gpu-1"].run("systemd-run --unit=slow-registry busybox nc -ll -p 5000 -e sleep 900")
    try:
        kubernetes.start(STAY, image="localhost:5000/large:1")
        kubernetes.wait_for(lambda: kubernetes.report().is_progressing)
        assert kubernetes.report().error == 'Pulling image "localhost:5000/large:1"'
    finally:
        nodes["gpu-1"].run("systemctl stop slow-registry")

    kubernetes.wait_for(lambda: not kubernetes.report().is_progressing)
    assert "Pull" in kubernetes.report().error


def test_a_container_that_the_runtime_cannot_start_is_a_failed_start(kubernetes, record):
    hides_the_shell = {"name": "empty", "mountPath": "/bin"}
    kubernetes.reconfigure(
        pod_template=template(mounts=[hides_the_shell], volumes=[{"name": "empty", "emptyDir": {}}])
    )

    report = kubernetes.run("true")

    assert (report.state, report.started_at) == (RunState.FAILED_TO_START, None)
    assert report.error.startswith("StartError: ")
    assert "/bin/sh" in report.error
    record("start_error")
