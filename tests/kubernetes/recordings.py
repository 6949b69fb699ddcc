"""What a real kubelet said of a Pod, status by status. tests/vm/kubernetes records them, with --record."""

import copy
from functools import cache
from pathlib import Path

import yaml

FOLDER = Path(__file__).with_name("recorded")
# These name a machine, or repeat the Pod's spec.
NOT_KEPT = {"hostIP", "hostIPs", "podIP", "podIPs", "qosClass", "observedGeneration", "lastProbeTime"}
NOT_KEPT |= {"containerID", "volumeMounts", "user", "resources", "allocatedResources"}


def write(name, statuses, source):
    kept = []
    for status in map(_trimmed, statuses):
        if status not in kept[-1:]:
            kept.append(status)
    text = yaml.safe_dump(kept, default_flow_style=None, width=160)
    (FOLDER / f"{name}.yaml").write_text(f"# From {source}.\n{text}")


def statuses(name):
    return copy.deepcopy(_read(name))


def state_of(status):
    """Of the job's container."""
    return next((each["state"] for each in status.get("containerStatuses", [])), {})


def split(name):
    """The statuses before the container ran, those while it ran, and those after."""
    every = statuses(name)
    running = [index for index, status in enumerate(every) if "running" in state_of(status)]
    return every[: running[0]], every[running[0] : running[-1] + 1], every[running[-1] + 1 :]


def replayed(status, pod, *, now, state=None):
    """A recorded status as it would be said of this Pod now. `state` corrects its container's state."""
    status = _dated(status, now)
    for container in status["containerStatuses"]:
        for kind, recorded in container["state"].items():
            recorded.update((state or {}).get(kind, {}))
    # The rest are the kubelet's.
    others = [it for it in pod["status"]["conditions"] if it["type"] in ("PodScheduled", "DisruptionTarget")]
    own = [it for it in status["conditions"] if it["type"] not in ("PodScheduled", "DisruptionTarget")]
    return status | {"conditions": others + own, "startTime": pod["status"].get("startTime", now)}


@cache
def _read(name):
    return yaml.safe_load((FOLDER / f"{name}.yaml").read_text())


def _trimmed(value):
    if isinstance(value, dict):
        return {key: _trimmed(each) for key, each in value.items() if key not in NOT_KEPT}
    return list(map(_trimmed, value)) if isinstance(value, list) else value


def _dated(value, now, key=""):
    if isinstance(value, dict):
        return {key: _dated(each, now, key) for key, each in value.items()}
    if isinstance(value, list):
        return [_dated(each, now) for each in value]
    is_time = key.endswith(("At", "Time")) and value and not value.startswith("1970")
    return now if is_time else value
