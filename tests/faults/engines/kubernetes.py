"""A real control plane, and the stand-in for the kubelet. The Pods' own times are a witness."""

import tempfile
import time
from collections import defaultdict
from contextlib import contextmanager, suppress
from datetime import datetime
from pathlib import Path

import yaml

from scheduling.backends.kubernetes import names
from tests.faults import evidence
from tests.faults.engines.engine import Engine
from tests.kubernetes.control_plane import ControlPlane
from tests.kubernetes.kubelet import Kubelet
from tests.kubernetes.sandbox import CAPACITY, GPU, NODES, TEMPLATE, Sandbox
from tests.waiting import wait_for

CLEAN_UP_S = 60
# For what an outage has held back to arrive.
RECOVERY_S = 2


class KubernetesEngine(Engine):
    backend = "kubernetes"
    gpus = len(NODES) * int(CAPACITY[GPU])
    # No device plugin names a Pod's GPUs here, so the job locks those that the portal gave it.
    python = (
        "CUDA_VISIBLE_DEVICES=$(tr / - </witness/gpus) "
        f"WITNESS_BEGAN_WITH={names.GO_FILE} exec /usr/bin/python3"
    )

    def __init__(self, cleanup):
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="gpuportal-test-")))
        self.plane = ControlPlane(folder)
        cleanup.callback(self.plane.stop)
        self.plane.start()
        self.kubelet = cleanup.enter_context(Kubelet(self.plane, folder / "pods"))
        self.sandbox = Sandbox(self.plane, self.kubelet, folder / "volume")
        self.sandbox.reset()
        self.options = self.sandbox.options | {"pod_template": _template(self.sandbox.volume)}
        self.evidence_folder = self.sandbox.volume / "evidence"
        self._outages, self._struck = [], set()

    def submit(self, lab, chance, username, **job):
        lab.submit(username, image="trainer:1", **job)

    @contextmanager
    def outage(self):
        """Meanwhile the go that the portal has sent may be kept from a Pod."""
        began = evidence.now()
        yield
        self._outages.append((began, evidence.now()))

    def running_pods(self):
        pods = self.sandbox.pods()
        return [pod for pod in pods if _gpus(pod) and _go_at(pod) and pod["status"]["phase"] == "Running"]

    def strike(self, pod):
        """Its run may now be lost. No other may."""
        self._struck.add(_gang_of(pod))

    def as_witnessed(self, job, runs, journal):
        ranks_by_run, gangs = evidence.runs_witnessed(journal, job["name"]), self._gangs()

        def more(run):
            starts = [times["start"] for times in ranks_by_run[run["number"]]]
            is_struck = run["engine_run"] in self._struck
            return {
                "gpus": job["gpus"],
                "in_crash": is_struck,
                "end_is_untold": is_struck and not all(map(_has_told_its_end, gangs[run["engine_run"]])),
                "unheard_s": max(map(self.kept_from_starting_s, starts), default=0),
                "head_start_s": max(starts) - min(starts) if starts else 0,
            }

        return [run | more(run) for run in runs]

    def kept_from_starting_s(self, moment):
        kept_s = (moment - began for began, ended in self._outages if began < moment < ended + RECOVERY_S)
        return max(kept_s, default=0)

    def wrongs_in_own_record(self, runs, *, are_all):
        gangs = self._gangs()
        for run in runs:
            name, pods = run["engine_run"], gangs.pop(run["engine_run"], [])
            ours = run["charged_gpu_seconds"]
            if run["phase"] == "failed_to_start":
                theirs = 0
            elif not pods:
                yield f"The portal does not know which Pods this was: {run}"
                continue
            elif run["phase"] == "lost":
                if not run["in_crash"]:
                    yield f"{name} is lost, and nothing was done to it: {run['why_stopped']}"
                # A Pod's end may not be known, or be told too late.
                elif ours + run["refunded_gpu_seconds"] > _most_held_s(pods) * run["gpus"]:
                    yield f"{name} is lost, and was charged for more than its Pods held"
                continue
            else:
                theirs = _most_held_s(pods) * run["gpus"]
            if ours != theirs:
                yield f"For {name}, the portal has {ours} GPU-seconds, and its Pods {theirs}"
        if are_all:
            started = [name for name, pods in gangs.items() if any(map(_go_at, pods))]
            yield from (f"The portal has no run for the Pods of {name}" for name in started)
            yield from self._left_behind()

    def _left_behind(self):
        def left():
            pods = [pod["metadata"]["name"] for pod in self.sandbox.pods() if _gpus(pod)]
            return pods + self.sandbox.names_of("services") + self.sandbox.names_of("secrets")

        with suppress(AssertionError):  # those that are still there are named below
            wait_for(lambda: not left(), CLEAN_UP_S, every_s=0.5)
        return [f"{name} was left in the cluster" for name in left()]

    def _gangs(self):
        gangs = defaultdict(list)
        for pod in list(self.kubelet.record.values()):
            if _gpus(pod):  # a Pod that measures the size of checkpoints has none
                gangs[_gang_of(pod)].append(pod)
        return gangs


def _template(volume):
    """The shipped one. Pods also see the volume where this machine does, and the names of their GPUs."""
    template = yaml.safe_load(TEMPLATE)
    gpus = {"path": "gpus", "fieldRef": {"fieldPath": f"metadata.annotations['{names.GPUS}']"}}
    template["spec"]["volumes"].append({"name": "witness", "downwardAPI": {"items": [gpus]}})
    template["spec"]["containers"][0]["volumeMounts"] += [
        {"name": "witness", "mountPath": "/witness"},
        {"name": "shared", "mountPath": str(volume)},
    ]
    return yaml.safe_dump(template)


def _gang_of(pod):
    return pod["metadata"]["name"].rpartition("-")[0]


def _gpus(pod):
    return int(pod["spec"]["containers"][0]["resources"]["limits"].get(GPU, 0))


def _most_held_s(pods):
    """From when the last had its go until the last ended, or until now."""
    ended_at = max(_seconds(_end_of(pod).get("finishedAt")) or time.time() for pod in pods)
    return ended_at - max(filter(None, map(_go_at, pods)), default=ended_at)


def _go_at(pod):
    return _seconds(pod["metadata"]["annotations"][names.GO])


def _end_of(pod):
    return pod["status"].get("containerStatuses", [{}])[0].get("state", {}).get("terminated", {})


def _has_told_its_end(pod):
    return _end_of(pod).get("exitCode") == 0


def _seconds(text):
    return text and datetime.fromisoformat(text).timestamp()
