"""The story of tests/competition.py, on Kubernetes."""

from collections import defaultdict
from datetime import datetime

import pytest

from tests.competition import compete, through_the_portal
from tests.kubernetes.sandbox import GPU
from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.kubernetes


def gpu_seconds_by_gang(pods):
    """From when a gang's last Pod had its go until its last container ended, oldest gang first."""
    gangs = defaultdict(list)
    for pod in pods:
        if gpus(pod):  # a Pod that measures the size of checkpoints has none
            gangs[pod["metadata"]["name"].rpartition("-")[0]].append(pod)
    spans = [
        (max(map(began_at, gang)), max(map(ended_at, gang)), sum(map(gpus, gang))) for gang in gangs.values()
    ]
    return [count * (end - start).total_seconds() for start, end, count in sorted(spans)]


def began_at(pod):
    return datetime.fromisoformat(pod["metadata"]["annotations"]["gpuportal/go"])


def ended_at(pod):
    return datetime.fromisoformat(pod["status"]["containerStatuses"][0]["state"]["terminated"]["finishedAt"])


def gpus(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"].get(GPU, 0))


def test_two_projects_compete_through_restarts_and_the_ledger_matches_the_pods(sandbox):
    with PortalProcess() as portal:
        lab = LiveLab(portal, "kubernetes", sandbox.options)
        runs = compete(
            lab,
            **through_the_portal(lab, image="registry.test/trainer:1"),
            stop_engine=lambda: sandbox.plane.kill("kube-apiserver"),
            start_engine=sandbox.plane.start_api_server,
        )

    assert [run["charged_gpu_seconds"] for run in runs] == gpu_seconds_by_gang(
        sandbox.kubelet.record.values()
    )
