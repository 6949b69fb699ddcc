"""How runs end, by their own doing or Kubernetes'."""

from datetime import datetime

import pytest

from scheduling.backends.kubernetes.runs.silence import LEASES
from scheduling.backends.protocol import RunState
from tests.backends.harness import STAY
from tests.kubernetes.harness import SAVES_ON_SIGTERM
from tests.kubernetes.kubelet import PODS
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes

READY = f"echo ready; {STAY}"
LONG_AGO = "2020-01-01T00:00:00Z"


@pytest.fixture
def gang(kubernetes):
    kubernetes.start_until_ready(READY, ranks=kubernetes.ranks(nodes=2))
    return kubernetes


def test_a_runs_times_are_those_that_kubernetes_recorded(kubernetes, sandbox):
    report = kubernetes.run("sleep 1")

    (pod,) = sandbox.pods()
    assert report.started_at == datetime.fromisoformat(pod["metadata"]["annotations"]["gpuportal/go"])
    assert report.ended_at == datetime.fromisoformat(
        pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"]
    )
    assert report.engine_run == "gp-run-1"


def test_the_ranks_that_a_failure_stops_had_no_notice(gang, sandbox):
    sandbox.kubelet.befall("gp-run-1-1", "out_of_memory")

    report = gang.wait_for_end()
    assert (report.state, report.exit_code, report.noticed) == (RunState.EXITED, 137, False)
    assert report.error == "It ran out of memory on gpu-2."
    assert gang.log(rank=0) == "ready\n"


def test_a_rank_that_fails_because_another_node_restarted_loses_the_run(gang, sandbox):
    sandbox.kubelet.stale_files.add("gpu-2")
    sandbox.kubelet.befall("gp-run-1-0", "failure")
    wait_for(lambda: gang.report() and "gpuportal/halted" in sandbox.pods()[1]["metadata"]["annotations"])

    sandbox.kubelet.befall("gp-run-1-1", "hard_reset")

    report = gang.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.LOST, "gpu-2")


def test_a_reboot_loses_the_run_though_its_job_saves_and_exits_0(kubernetes, sandbox):
    kubernetes.start_until_ready(SAVES_ON_SIGTERM)

    sandbox.kubelet.befall("gp-run-1-0", "reboot")

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node, report.saved) == (RunState.LOST, "gpu-1", True)


def test_a_job_that_fills_its_own_volume_has_failed_and_keeps_its_times(kubernetes, sandbox):
    kubernetes.start_until_ready(READY)
    started_at = kubernetes.report().started_at

    sandbox.kubelet.befall("gp-run-1-0", "full_volume")

    report = kubernetes.wait_for_end()
    assert (report.state, report.exit_code, report.started_at) == (RunState.EXITED, 137, started_at)
    assert report.ended_at >= started_at


@pytest.mark.parametrize("has_restarted", [True, False])
def test_a_run_ends_when_its_node_fell_silent_only_if_the_node_restarted(kubernetes, sandbox, has_restarted):
    def change_node(status, boot_id):
        ready = {"type": "Ready", "status": status, "lastTransitionTime": "2021-01-01T00:00:00Z"}
        sandbox.change_node("gpu-1", status={"conditions": [ready], "nodeInfo": {"bootID": boot_id}})

    def is_noted():
        return kubernetes.report() and "gpuportal/silent" in sandbox.pods()[0]["metadata"]["annotations"]

    kubernetes.start_until_ready(READY)
    lease = {"metadata": {"name": "gpu-1"}, "spec": {"renewTime": LONG_AGO.replace("Z", ".000000Z")}}
    sandbox.call("POST", LEASES, lease)
    change_node("Unknown", "first")
    wait_for(is_noted)
    sandbox.call("DELETE", LEASES)
    change_node("True", "second" if has_restarted else "first")
    wait_for(lambda: is_noted() == has_restarted)

    sandbox.kubelet.befall("gp-run-1-0", "hard_reset")

    report = kubernetes.wait_for_end()
    assert report.state == RunState.LOST
    assert (report.ended_at == datetime.fromisoformat(LONG_AGO)) == has_restarted
    assert (report.ended_at >= report.started_at) != has_restarted


def test_a_pod_that_never_sees_its_order_is_deleted_and_keeps_its_log(kubernetes, sandbox):
    kubernetes.start_until_ready(READY)
    sandbox.kubelet.stale_files.add("gpu-1")
    kubernetes.stop()
    assert "deletionTimestamp" not in sandbox.pods()[0]["metadata"]

    kubernetes.stop(grace_s=-60)

    report = kubernetes.wait_for_end()
    assert (report.state, report.exit_code, report.noticed) == (RunState.EXITED, 137, None)
    kubernetes.backend.clean_up(kubernetes.ref())
    assert kubernetes.log() == "ready\n"


def test_a_deleted_pod_holds_its_gpus_until_its_kubelet_says_that_it_ended(kubernetes, sandbox):
    kubernetes.start_until_ready(READY)
    sandbox.kubelet.silent.add("gpu-1")

    kubernetes.stop(grace_s=-60)
    kubernetes.stop(grace_s=-60)

    assert sandbox.pods()[0]["metadata"]["deletionGracePeriodSeconds"] == 1
    assert kubernetes.report().state == RunState.RUNNING


def test_an_evicted_rank_loses_the_run(gang, sandbox):
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": "gp-run-1-1"}}
    sandbox.call(
        "POST", f"{PODS}/gp-run-1-1/eviction", eviction | {"deleteOptions": {"gracePeriodSeconds": 1}}
    )

    report = gang.wait_for_end()
    assert (report.state, report.failed_node, report.exit_code) == (RunState.LOST, "gpu-2", None)
    assert "EvictionByEvictionAPI" in report.error


def test_a_pod_that_someone_deletes_loses_the_run(gang, sandbox):
    sandbox.call("DELETE", f"{PODS}/gp-run-1-0", gracePeriodSeconds=1)

    report = gang.wait_for_end()
    assert (report.state, report.error) == (RunState.LOST, "Its Pod on gpu-1 was deleted in Kubernetes.")


def test_a_pod_that_is_gone_loses_the_run_and_is_not_made_again(gang, sandbox):
    sandbox.remove_pod("gp-run-1-0")
    gang.start(READY, ranks=gang.ranks(nodes=2))

    assert gang.wait_for_end().state == RunState.LOST
    assert sandbox.names_of("pods") == ["gp-run-1-1"]


def test_a_pod_that_is_deleted_after_its_end_keeps_its_exit_code(kubernetes, sandbox):
    report = kubernetes.run("exit 3")
    sandbox.call("DELETE", f"{PODS}/gp-run-1-0")

    assert kubernetes.report() == report


def test_a_deleted_node_loses_the_run(gang, sandbox):
    sandbox.call("DELETE", "/api/v1/nodes/gpu-2")

    report = gang.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.LOST, "gpu-2")


def test_a_node_that_only_leaves_the_selector_does_not(gang):
    gang.reconfigure(node_selector="rack in (rack-of-gpu-1)")

    observation = gang.backend.observe([gang.ref()])

    assert [node.name for node in observation.nodes] == ["gpu-1"]
    assert observation.runs["run-1"].state == RunState.RUNNING


def test_a_run_on_a_silent_node_is_lost_only_once_its_pod_is_evicted(kubernetes, sandbox):
    kubernetes.start_until_ready(READY)
    sandbox.kubelet.silent.add("gpu-1")
    silence = {"type": "Ready", "status": "Unknown", "lastTransitionTime": LONG_AGO}
    sandbox.change_node("gpu-1", status={"conditions": [silence]})
    assert kubernetes.report().state == RunState.RUNNING

    sandbox.call("DELETE", f"{PODS}/gp-run-1-0", gracePeriodSeconds=1)

    report = kubernetes.wait_for_end()
    assert (report.state, report.ended_at) == (RunState.LOST, datetime.fromisoformat(LONG_AGO))
    kubernetes.backend.clean_up(kubernetes.ref())
    assert [work.name for work in kubernetes.backend.observe([]).outside] == ["pod gp-run-1-0"]


def test_a_gang_ends_when_one_of_its_nodes_fell_silent(gang, sandbox):
    sandbox.kubelet.silent.add("gpu-2")
    silence = {"type": "Ready", "status": "Unknown", "lastTransitionTime": LONG_AGO}
    sandbox.change_node("gpu-2", status={"conditions": [silence]})

    sandbox.call("DELETE", f"{PODS}/gp-run-1-1", gracePeriodSeconds=1)

    report = gang.wait_for_end()
    assert (report.state, report.ended_at) == (RunState.LOST, datetime.fromisoformat(LONG_AGO))


def test_a_pod_that_outlives_its_job_is_deleted(kubernetes, sandbox):
    kubernetes.start_until_ready(READY)
    sandbox.kubelet.silent.add("gpu-1")
    (container,) = sandbox.pods()[0]["status"]["containerStatuses"]
    container["state"] = {"terminated": {"exitCode": 0, "startedAt": LONG_AGO, "finishedAt": LONG_AGO}}
    sandbox.call("PATCH", f"{PODS}/gp-run-1-0/status", {"status": {"containerStatuses": [container]}})

    assert kubernetes.report().state == RunState.RUNNING
    assert "deletionTimestamp" in sandbox.pods()[0]["metadata"]


def test_a_run_is_lost_though_its_pod_still_seems_to_run_after_a_hard_reset(kubernetes, sandbox):
    kubernetes.start_until_ready(READY)
    sandbox.kubelet.silent.add("gpu-1")
    (container,) = sandbox.pods()[0]["status"]["containerStatuses"]
    end = {"exitCode": 255, "reason": "Unknown", "startedAt": LONG_AGO, "finishedAt": LONG_AGO}
    container["state"] = {"terminated": end}
    sandbox.call("PATCH", f"{PODS}/gp-run-1-0/status", {"status": {"containerStatuses": [container]}})
    wait_for(lambda: kubernetes.report() and "deletionTimestamp" in sandbox.pods()[0]["metadata"])

    sandbox.call("PATCH", f"{PODS}/gp-run-1-0/status", {"status": {"phase": "Failed"}})

    report = kubernetes.wait_for_end()
    assert (report.state, report.error) == (
        RunState.LOST,
        "Its container on gpu-1 vanished, as when a node restarts.",
    )
