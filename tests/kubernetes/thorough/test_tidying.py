"""The short Pods that measure and delete jobs' folders. The contract has the rest."""

import pwd
from dataclasses import replace
from datetime import timedelta

import pytest

from scheduling.backends.kubernetes import tidying
from scheduling.backends.protocol import BackendError, FilesReport
from tests.kubernetes.sandbox import GPU, NODES
from tests.waiting import wait_for

pytestmark = pytest.mark.kubernetes


def test_the_pod_runs_as_the_owner_on_a_full_cluster_and_is_removed(sandbox, kubernetes):
    kubernetes.output_of("echo 1 >result")
    kubernetes.backend.clean_up(kubernetes.ref())
    for node in NODES:
        sandbox.add_outside_pod(f"fills-{node}", node, gpus=4, cpu="32", memory="256Gi")

    assert kubernetes.tidy("delete_folders") == [FilesReport()]

    (pod,) = (pod for name, pod in sandbox.kubelet.record.items() if name.startswith("gp-delete-"))
    assert pod["spec"]["securityContext"]["runAsUser"] == pwd.getpwnam("daemon").pw_uid
    assert GPU not in pod["spec"]["containers"][0]["resources"]["limits"]
    assert list((sandbox.volume / "jobs").iterdir()) == []
    wait_for(lambda: not sandbox.pods())


def test_a_backlog_has_few_pods_and_one_that_never_starts_says_why(sandbox, kubernetes, monkeypatch):
    sandbox.kubelet.cannot_pull.update(NODES)
    for account in ("daemon", "daemon", "bin", "sys"):
        assert kubernetes.backend.measure_folders([replace(kubernetes.ref(), unix_account=account)]) == {}
    assert len(sandbox.pods()) == tidying.MOST_PODS

    wait_for(lambda: all("ImagePullBackOff" in str(pod["status"]) for pod in sandbox.pods()))
    monkeypatch.setattr(tidying, "START_PATIENCE", timedelta(0))
    with pytest.raises(BackendError, match="ImagePullBackOff"):
        kubernetes.backend.measure_folders([kubernetes.ref()])


def test_a_node_that_would_turn_the_pod_away_is_not_used(sandbox, kubernetes):
    sandbox.change_node("gpu-1", status={"features": {"supplementalGroupsPolicy": False}})

    kubernetes.backend.measure_folders([kubernetes.ref()])

    [pod] = sandbox.pods()
    assert ("gpu-1" in str(pod["spec"]["affinity"]), "gpu-2" in str(pod["spec"]["affinity"])) == (False, True)


def test_without_a_jobs_folder_nothing_is_left_and_no_pod_is_made(sandbox, kubernetes):
    kubernetes.reconfigure(jobs_dir="")

    assert kubernetes.tidy("measure_folders") == [FilesReport()]
    assert sandbox.pods() == []
