"""What a run's Pods are, whatever its owner typed, and what a refusal leaves."""

import json
import os
import pwd
from dataclasses import replace
from datetime import UTC, datetime, timedelta

import pytest
import yaml

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.reading import pulls
from scheduling.backends.protocol import LaunchRefused, RunState
from tests.backends.harness import STAY
from tests.kubernetes.control_plane import NAMESPACE
from tests.kubernetes.kubelet import PODS
from tests.kubernetes.sandbox import GPU, TEMPLATE
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes

AWKWARD = 'a $(USER) $$ $$(USER) "b"\n  hostPID: true\n}, {"é": $'


def test_each_rank_runs_on_its_node_with_its_share_and_no_token(kubernetes, sandbox):
    ranks = kubernetes.ranks(nodes=2, gpus=2)[::-1]
    kubernetes.run("true", ranks=ranks)

    specs = [pod["spec"] for pod in sandbox.pods()]
    assert [spec["nodeName"] for spec in specs] == ["gpu-2", "gpu-1"]
    share = {"cpu": "16", "memory": "128Gi", GPU: "2"}
    for spec in specs:
        assert spec["containers"][0]["resources"] == {"limits": share, "requests": share}
        assert spec["containers"][0]["image"] == "registry.test/trainer:1"
        assert not any("projected" in volume for volume in spec["volumes"])


def test_a_run_without_gpus_holds_only_its_own_size_and_a_gpu_run_starts_when_it_has_left(
    kubernetes, sandbox
):
    sidecar = {"name": "logs", "image": "logs", "restartPolicy": "Always"}
    sidecar["resources"] = {"requests": {"cpu": "250m", "memory": "24Mi"}}
    template = yaml.safe_load(kubernetes.backend.pod_template)
    template["spec"]["initContainers"] = [sidecar]
    kubernetes.reconfigure(pod_template=yaml.safe_dump(template))
    [whole] = kubernetes.ranks(gpus=4)
    borrowing = replace(whole, gpu_uuids=[], cpus=8, memory_mb=1024)

    kubernetes.start_until_ready(f"echo ready; {STAY}", ranks=[borrowing])
    [pod] = sandbox.pods()
    kubernetes.start("true", "run-2", ranks=[whole], job_key="job-2")
    wait_for(lambda: "Insufficient cpu" in kubernetes.report("run-2").error)
    kubernetes.stop(grace_s=0)
    kubernetes.wait_for_end()

    assert kubernetes.wait_for_end("run-2").exit_code == 0
    assert pod["spec"]["containers"][0]["resources"] == {
        "limits": {"cpu": "8", "memory": "1Gi"},
        "requests": {"cpu": "7750m", "memory": "1000Mi"},
    }


def test_a_job_runs_as_its_owner_in_its_own_folder(kubernetes, sandbox):
    owner = pwd.getpwnam("daemon")
    groups = " ".join(map(str, os.getgrouplist("daemon", owner.pw_gid)))

    output = kubernetes.output_of("echo $(id -u) $(id -G) $USER $HOME $PWD $NCCL_DEBUG")

    assert output == f"{owner.pw_uid} {groups} daemon /shared/jobs/job-1/work /shared/jobs/job-1/work WARN\n"
    assert kubernetes.backend.folder_of(kubernetes.ref()) == "/shared/jobs/job-1"
    assert (sandbox.volume / "jobs" / "job-1").owner() == "daemon"


def test_with_no_template_a_job_runs_but_keeps_no_checkpoint(kubernetes):
    kubernetes.reconfigure(pod_template="", jobs_dir="")

    assert kubernetes.output_of('cd "$GPUPORTAL_CHECKPOINT_DIR" && touch saved && ls') == "saved\n"
    assert kubernetes.output_of('ls "$GPUPORTAL_CHECKPOINT_DIR"', "run-2") == ""


def test_every_rank_is_given_the_name_under_which_rank_0_is_listed(kubernetes, sandbox):
    kubernetes.start_until_ready(
        f"echo $MASTER_ADDR $WORLD_SIZE ready; {STAY}", ranks=kubernetes.ranks(nodes=2)
    )

    def listed_hosts():
        path = f"/apis/discovery.k8s.io/v1/namespaces/{NAMESPACE}/endpointslices"
        slices = sandbox.call("GET", path, labelSelector="kubernetes.io/service-name=gp-run-1")["items"]
        return {(it["hostname"], it["nodeName"]) for each in slices for it in each["endpoints"] or []}

    assert kubernetes.log(rank=0) == kubernetes.log(rank=1) == f"rank-0.gp-run-1.{NAMESPACE}.svc 2 ready\n"
    wait_for(lambda: ("rank-0", "gpu-1") in listed_hosts())


def test_a_users_text_arrives_unchanged(kubernetes, sandbox):
    folder = sandbox.volume / "jobs" / AWKWARD
    folder.mkdir()
    command = f"""printf '%s|' '{AWKWARD}' "$TEXT" "$PWD" "$NCCL_DEBUG" """
    environment = {"TEXT": AWKWARD, "NCCL_DEBUG": ""}

    output = kubernetes.output_of(
        command, environment=environment, working_directory=f"/shared/jobs/{AWKWARD}"
    )

    assert output == f"{AWKWARD}|{AWKWARD}|/shared/jobs/{AWKWARD}||"
    assert "hostPID" not in sandbox.pods()[0]["spec"]


def test_variables_stay_out_of_the_pod_and_go_with_the_run(kubernetes, sandbox):
    environment = {"TOKEN": "hunter2", "NVIDIA_VISIBLE_DEVICES": "all"}

    assert kubernetes.output_of("echo $TOKEN $NVIDIA_VISIBLE_DEVICES", environment=environment) == "hunter2\n"
    assert "hunter2" not in json.dumps(sandbox.pods())
    assert sandbox.names_of("secrets") == ["gp-run-1"]

    kubernetes.backend.clean_up(kubernetes.ref())
    wait_for(lambda: not sandbox.names_of("secrets"), 60)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"unix_account": "root"}, "never run as root"),
        ({"unix_account": "no-such-account"}, "no Unix account named"),
        ({"unix_account": ""}, "You have no Unix account"),
        ({"image": "trainer\nhostPID: true"}, "not the name of a container image"),
        ({"environment": {"A=B": "c"}}, "Kubernetes refused it.*A=B"),
    ],
)
def test_a_bad_launch_is_refused_and_makes_no_pod(kubernetes, sandbox, changes, message):
    with pytest.raises(LaunchRefused, match=message) as refusal:
        kubernetes.start("true", **changes)

    assert sandbox.pods() == []
    assert (kubernetes.report().state, kubernetes.report().error) == (
        RunState.FAILED_TO_START,
        str(refusal.value),
    )


def test_a_quota_that_admits_half_a_gang_runs_none_of_it(kubernetes, sandbox):
    sandbox.set_quota({f"requests.{GPU}": "1"})

    with pytest.raises(LaunchRefused, match="exceeded quota"):
        kubernetes.start(STAY, ranks=kubernetes.ranks(nodes=2))

    assert sandbox.pods() == []
    assert sandbox.kubelet.containers == {}


def test_a_run_whose_service_is_refused_can_still_be_stopped_for_good(kubernetes, sandbox):
    sandbox.set_quota({"services": "0"})
    with pytest.raises(LaunchRefused, match="exceeded quota"):
        kubernetes.start(STAY)

    kubernetes.stop()
    kubernetes.start(STAY)

    assert kubernetes.report() is None


def test_the_namespace_refuses_a_template_that_reaches_into_the_node(kubernetes):
    template = yaml.safe_load(TEMPLATE)
    template["spec"]["hostIPC"] = True
    kubernetes.reconfigure(pod_template=yaml.dump(template))

    with pytest.raises(LaunchRefused, match="violates PodSecurity"):
        kubernetes.start("true")


def test_a_rank_that_cannot_pull_its_image_is_named_until_and_after_the_stop(kubernetes, sandbox):
    sandbox.kubelet.cannot_pull.add("gpu-2")
    kubernetes.start("touch /shared/jobs/ran", ranks=kubernetes.ranks(nodes=2))
    wait_for(lambda: sandbox.pods()[0]["status"]["phase"] == "Running")
    wait_for(lambda: "ImagePullBackOff" in kubernetes.report().error)
    assert (kubernetes.report().state, kubernetes.report().failed_node) == (RunState.STARTING, "gpu-2")

    kubernetes.stop(grace_s=0)

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node, report.started_at) == (RunState.FAILED_TO_START, "gpu-2", None)
    assert "ImagePullBackOff" in report.error
    assert not (sandbox.volume / "jobs" / "ran").exists()


def test_a_gang_awaits_a_slow_pull_and_then_begins_together(kubernetes, sandbox, monkeypatch):
    monkeypatch.setattr(pulls, "WORTH_ASKING_AFTER", timedelta(0))
    sandbox.kubelet.pulls_slowly.add("gpu-2")
    kubernetes.start("echo begun", ranks=kubernetes.ranks(nodes=2))
    wait_for(lambda: kubernetes.report().is_progressing)
    assert (kubernetes.report().error, kubernetes.log()) == ('Pulling image "registry.test/trainer:1"', "")

    sandbox.kubelet.pulls_slowly.clear()

    assert kubernetes.wait_for_end().exit_code == 0
    assert kubernetes.log(rank=0) == kubernetes.log(rank=1) == "begun\n"


def test_a_pod_that_is_deleted_while_it_is_being_created_runs_no_command(kubernetes, sandbox):
    sandbox.kubelet.silent.add("gpu-1")
    kubernetes.start("touch /shared/jobs/ran")
    wait_for(lambda: sandbox.pods()[0]["spec"].get("nodeName"))

    kubernetes.stop(grace_s=0)
    sandbox.kubelet.silent.clear()

    assert kubernetes.wait_for_end().state == RunState.FAILED_TO_START
    assert "startedAt" in json.dumps(sandbox.pods()[0]["status"])
    assert not (sandbox.volume / "jobs" / "ran").exists()


def test_a_container_that_the_runtime_cannot_start_keeps_its_gang_from_beginning(kubernetes, sandbox):
    sandbox.kubelet.cannot_start.add("gpu-2")

    report = kubernetes.run("touch /shared/jobs/ran", ranks=kubernetes.ranks(nodes=2))

    assert (report.state, report.failed_node, report.started_at) == (RunState.FAILED_TO_START, "gpu-2", None)
    assert report.error.startswith("StartError: ")
    assert not (sandbox.volume / "jobs" / "ran").exists()


def test_a_gang_begins_with_its_last_rank_and_no_go_is_written_over(kubernetes, sandbox, hooks):
    def give_go(rank, at):
        annotations = {names.GO: at.isoformat()}
        sandbox.call("PATCH", f"{PODS}/gp-run-1-{rank}", {"metadata": {"annotations": annotations}})

    def be_overtaken(request):
        if request.method == "PATCH":
            give_go(1, last)

    first, last = datetime(2020, 1, 1, tzinfo=UTC), datetime(2020, 1, 2, tzinfo=UTC)
    kubernetes.start(STAY, ranks=kubernetes.ranks(nodes=2))
    wait_for(lambda: {pod["status"]["phase"] for pod in sandbox.pods()} == {"Running"})
    give_go(0, first)
    hooks["request"].append(be_overtaken)

    assert wait_for(lambda: kubernetes.report().started_at) == last


def test_a_rank_that_does_not_fit_waits_with_the_schedulers_reason(kubernetes, sandbox):
    ranks = kubernetes.ranks()
    sandbox.add_outside_pod("theirs", "gpu-1", gpus=4)
    kubernetes.start(STAY, ranks=ranks)
    wait_for(lambda: f"Insufficient {GPU}" in kubernetes.report().error)

    kubernetes.stop(grace_s=0)

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.FAILED_TO_START, "gpu-1")
    assert report.error.startswith("Unschedulable")


def test_a_pod_that_its_kubelet_turns_away_is_a_failed_start(kubernetes, sandbox):
    sandbox.kubelet.silent.add("gpu-2")
    kubernetes.start(STAY, ranks=kubernetes.ranks(nodes=2))
    wait_for(lambda: sandbox.pods()[1]["spec"].get("nodeName"))
    status = {"phase": "Failed", "reason": "UnexpectedAdmissionError", "message": "no healthy devices"}
    sandbox.call("PATCH", f"/api/v1/namespaces/{NAMESPACE}/pods/gp-run-1-1/status", {"status": status})

    report = kubernetes.wait_for_end()
    assert (report.state, report.failed_node) == (RunState.FAILED_TO_START, "gpu-2")
    assert report.error == "UnexpectedAdmissionError: no healthy devices"
