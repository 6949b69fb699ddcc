"""What a kubelet says of a Pod decides how its run ended. None of this needs Kubernetes."""

from datetime import UTC, datetime

import pytest

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.reading.nodes import Node
from scheduling.backends.kubernetes.reading.pods import Pod
from scheduling.backends.kubernetes.reading.reports import ending_of, report_on
from scheduling.backends.protocol import RunState
from tests.kubernetes import recordings

MIDNIGHT, EIGHT = "2030-01-01T00:00:00Z", "2030-01-01T08:00:00Z"
START_ERROR = {"exitCode": 128, "reason": "StartError", "startedAt": "1970-01-01T00:00:00Z"}
REBOOTED = {"exitCode": 255, "reason": "Unknown"}
RESULT = "exit_code={}\nended_at=1\nnoticed=no\ndone={}\nsaved=yes"


def report(end=None, *, go=EIGHT, annotations=(), deleted=False, **status):
    times = {"startedAt": EIGHT, "finishedAt": "2030-01-01T08:00:01Z"}
    containers = [{"name": "job", "state": {"terminated": times | end}}] if end else []
    pod = Pod.parse(
        {
            "metadata": {
                "uid": "1",
                "name": "a",
                "namespace": "lab",
                "creationTimestamp": MIDNIGHT,
                "annotations": {names.GO: go, **dict(annotations)},
                **({"deletionTimestamp": MIDNIGHT} if deleted else {}),
            },
            "spec": {"nodeName": "gpu-1"},
            "status": {"phase": "Failed", "containerStatuses": containers, **status},
        }
    )
    return report_on(
        [pod],
        [
            ending_of(
                pod, {"gpu-1": Node.parse({"metadata": {"name": "gpu-1"}})}, datetime(2030, 1, 2, tzinfo=UTC)
            )
        ],
        {},
    )


@pytest.mark.parametrize(
    ("recording", "state", "exit_code"),
    [
        ("finish", RunState.EXITED, 0),
        ("failure", RunState.EXITED, 3),
        ("out_of_memory", RunState.EXITED, 137),
        ("full_volume", RunState.EXITED, 137),
        ("eviction", RunState.LOST, None),
        ("reboot", RunState.LOST, None),
        ("hard_reset", RunState.LOST, None),
    ],
)
def test_a_run_lasts_through_each_status_of_a_real_kubelet_but_the_last(recording, state, exit_code):
    _, running, after = recordings.split(recording)

    *lasting, ended = (report(**status) for status in running + after)

    assert {each.state for each in lasting} == {RunState.RUNNING}
    assert (ended.state, ended.exit_code) == (state, exit_code)
    assert None not in (ended.started_at, ended.ended_at)


@pytest.mark.parametrize(
    "metadata",
    [{}, {"deleted": True, "annotations": {names.LINGERED: "yes"}}],
    ids=["", "lingered"],
)
@pytest.mark.parametrize(
    ("end", "state", "exit_code"),
    [
        (START_ERROR | {"go": ""}, RunState.FAILED_TO_START, None),
        ({"exitCode": 126, "message": "error=No folder."}, RunState.FAILED_TO_START, None),
        ({"exitCode": 1, "message": "error=Refund me.", "go": MIDNIGHT}, RunState.EXITED, 1),
        (REBOOTED, RunState.LOST, None),
        (REBOOTED | {"message": RESULT.format(0, "no")}, RunState.LOST, None),
        (REBOOTED | {"message": RESULT.format(143, "no")}, RunState.LOST, None),
        (REBOOTED | {"message": RESULT.format(0, "yes")}, RunState.EXITED, 0),
        ({"exitCode": 137, "reason": "ContainerStatusUnknown", "startedAt": None}, RunState.LOST, None),
    ],
)
def test_a_containers_end(end, state, exit_code, metadata):
    ended = report(end, go=end.get("go", EIGHT), **metadata)

    assert (ended.state, ended.exit_code) == (state, exit_code)


@pytest.mark.parametrize(("go", "state"), [("", RunState.FAILED_TO_START), (EIGHT, RunState.LOST)])
def test_a_pod_that_its_kubelet_turns_away(go, state):
    ended = report(go=go, reason="UnexpectedAdmissionError", message="no healthy devices present")

    assert ended.state == state
    assert "no healthy devices" in ended.error


@pytest.mark.parametrize(
    ("message", "state"),
    [
        ("Pod ephemeral local storage usage exceeds the total limit of containers 1Gi. ", RunState.EXITED),
        ('Container job exceeded its local ephemeral storage limit "1Gi". ', RunState.EXITED),
        ('Usage of EmptyDir volume "scratch" exceeds the limit "1Gi". ', RunState.EXITED),
        ("The node was low on resource: ephemeral-storage. ", RunState.LOST),
    ],
)
def test_an_eviction_is_the_jobs_own_failure_only_for_a_limit_of_its_own(message, state):
    ended = report({"exitCode": 137, "reason": "Error"}, reason="Evicted", message=message)

    assert (ended.state, ended.exit_code) == (state, 137 if state == RunState.EXITED else None)
    assert message in ended.error
