"""The connection check names what is wrong, and changes nothing."""

import pytest
import yaml

from scheduling.backends.kubernetes.checks import TO_GOVERN, TO_GOVERN_WELL, TO_WATCH
from scheduling.backends.kubernetes.sessions import PORTALS_RIGHTS
from scheduling.backends.protocol import Severity
from tests.kubernetes.control_plane import DEPLOY

pytestmark = pytest.mark.kubernetes


def said(kubernetes, severity, *, governed=True):
    return [it.text for it in kubernetes.backend.check(governed=governed) if it.severity == severity]


def test_the_shipped_roles_and_template_pass_and_nothing_is_made(kubernetes, sandbox):
    findings = kubernetes.backend.check(governed=True)

    assert {finding.severity for finding in findings} == {Severity.OK}
    assert findings[1].text == "Found 8 × NVIDIA-H100 on 2 nodes."
    assert sandbox.pods() == sandbox.names_of("services") == []


def verbs_by_resource(rights):
    verbs = {}
    for _, right, _ in rights:
        verbs.setdefault(right["resource"], []).append(right["verb"])
    return verbs


@pytest.mark.parametrize(
    ("file", "needed"),
    [
        ("watch.yaml", TO_WATCH),
        ("govern.yaml", PORTALS_RIGHTS | TO_GOVERN | verbs_by_resource(TO_GOVERN_WELL)),
    ],
)
def test_the_shipped_roles_grant_no_more_than_is_checked(file, needed):
    rules = [
        rule for each in yaml.safe_load_all((DEPLOY / file).read_text()) for rule in each.get("rules", [])
    ]

    assert {resource: rule["verbs"] for rule in rules for resource in rule["resources"]} == needed


def test_the_watching_role_is_enough_to_watch_and_each_right_to_govern_is_named(
    kubernetes, watchers_kubeconfig
):
    kubernetes.reconfigure(kubeconfig=watchers_kubeconfig)

    assert said(kubernetes, Severity.PROBLEM, governed=False) == []
    assert len(kubernetes.backend.observe([]).nodes) == 2
    assert [text.partition(" in the namespace")[0] for text in said(kubernetes, Severity.PROBLEM)] == [
        "The portal may not create, get, patch, delete pods",
        "The portal may not get pods/log",
        "The portal may not create, get, list, patch, delete services",
        "The portal may not create secrets",
    ]


def test_an_account_with_no_role_is_told_which_to_apply(kubernetes, sandbox):
    token = sandbox.plane.kubectl("create", "token", "default").strip()
    kubernetes.reconfigure(kubeconfig=sandbox.plane.write_kubeconfig("stranger", token))

    assert said(kubernetes, Severity.PROBLEM, governed=False) == [
        f"The portal may not list, watch {kind} across the cluster. Apply deploy/kubernetes/watch.yaml."
        for kind in ("nodes", "pods")
    ]


def test_a_bad_token_is_told_from_a_server_that_is_down(kubernetes, sandbox, server_down):
    kubernetes.reconfigure(kubeconfig=sandbox.plane.write_kubeconfig("expired", "expired"))
    assert "Put a valid token in it." in said(kubernetes, Severity.PROBLEM)[0]

    kubernetes.reconfigure(kubeconfig=server_down)
    assert "cannot be reached" in said(kubernetes, Severity.PROBLEM)[0]


def test_a_token_that_cannot_be_sent_is_not_quoted(kubernetes, sandbox):
    kubernetes.reconfigure(kubeconfig=sandbox.plane.write_kubeconfig("pasted", "hunter2\n"))

    assert said(kubernetes, Severity.PROBLEM) == [
        "The kubeconfig's credentials cannot be used. Put a valid token in it."
    ]


def test_a_missing_namespace_is_named(kubernetes, sandbox):
    kubernetes.reconfigure(kubeconfig=sandbox.plane.admin_kubeconfig, namespace="nowhere")

    assert said(kubernetes, Severity.PROBLEM) == [
        "There is no namespace nowhere. Create it, or correct its name."
    ]


@pytest.mark.parametrize(
    ("options", "problem"),
    [
        ({"namespace": "default"}, "Apply deploy/kubernetes/govern.yaml there"),
        ({"namespace": "../nodes"}, "cannot be the name of a namespace"),
        ({"node_selector": "rack in ("}, "Correct the node selector"),
        ({"node_selector": "rack=none"}, "No node matches rack=none"),
        ({"gpu_resource": "amd.com/gpu"}, "No node offers amd.com/gpu"),
        ({"jobs_dir": "/elsewhere"}, "/elsewhere is on no volume"),
        ({"jobs_dir": "jobs"}, "must be an absolute path"),
        ({"jobs_dir": "", "pod_template": "spec: {nodeName: gpu-1}"}, "Remove spec.nodeName"),
        ({"jobs_dir": "", "pod_template": "spec: {volums: []}"}, 'unknown field "spec.volums"'),
        ({"jobs_dir": "", "pod_template": "spec: {priorityClassName: none}"}, "no PriorityClass"),
    ],
)
def test_a_wrong_option_is_a_problem(kubernetes, options, problem):
    kubernetes.reconfigure(**options)

    assert problem in said(kubernetes, Severity.PROBLEM)[0]


@pytest.mark.parametrize(
    ("options", "warning"),
    [
        ({"jobs_dir": ""}, "checkpoints do not outlive a run"),
        ({"jobs_dir": "/dev/shm/jobs"}, "The volume shm ends with its Pod"),
        ({"switch_label": "leaf"}, "No node has the label leaf"),
    ],
)
def test_a_doubtful_option_is_a_warning(kubernetes, options, warning):
    kubernetes.reconfigure(**options)

    assert warning in said(kubernetes, Severity.WARNING)[0]
    assert said(kubernetes, Severity.PROBLEM) == []


def test_mixed_closed_and_older_nodes_are_warnings(kubernetes, sandbox):
    closed = {"unschedulable": True}
    sandbox.change_node("gpu-1", spec=closed, metadata={"labels": {"nvidia.com/gpu.product": "NVIDIA-A100"}})
    sandbox.change_node("gpu-2", spec=closed, status={"features": None})

    mixed, all_closed, older = said(kubernetes, Severity.WARNING)

    assert "one type" in mixed
    assert "Cordoned" in all_closed
    assert "runtime of gpu-2" in older


def test_a_runtime_that_would_turn_every_pod_away_fails_the_check_and_closes_its_node(kubernetes, sandbox):
    sandbox.change_node("gpu-1", status={"features": None})
    assert said(kubernetes, Severity.PROBLEM) == []
    assert [bool(node.closed_because) for node in kubernetes.backend.observe([]).nodes] == [True, False]

    sandbox.change_node("gpu-2", status={"features": None})
    assert "containerd 2.0" in said(kubernetes, Severity.PROBLEM)[0]

    merging = "spec: {securityContext: {supplementalGroupsPolicy: Merge}}"
    kubernetes.reconfigure(jobs_dir="", pod_template=merging)
    assert said(kubernetes, Severity.PROBLEM) == []
    assert not any(node.closed_because for node in kubernetes.backend.observe([]).nodes)


def test_time_sliced_gpus_are_never_counted_as_whole_ones(kubernetes, sandbox):
    def share(node, replicas):
        sandbox.change_node(node, metadata={"labels": {"nvidia.com/gpu.replicas": replicas}})

    share("gpu-1", "4")
    share("gpu-2", "1")
    assert [node.name for node in kubernetes.backend.observe([]).nodes] == ["gpu-2"]
    assert "gpu-1 offers each GPU 4 times" in said(kubernetes, Severity.WARNING)[0]

    share("gpu-2", "4")
    assert "only whole GPUs" in said(kubernetes, Severity.PROBLEM)[0]
