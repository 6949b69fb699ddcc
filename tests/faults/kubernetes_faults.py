"""What is done to Kubernetes, and which of the portal's own faults go with it."""

import json
import signal
import subprocess
from contextlib import contextmanager
from functools import partial

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import SILENCE_S
from tests.faults import faults
from tests.faults.researchers import SLICE_S
from tests.faults.rigging import GO_POINTS, POINTS
from tests.kubernetes.container import timestamp
from tests.kubernetes.control_plane import TOOLS
from tests.kubernetes.kubelet import PODS

# So that requests give up, and are heard all the same.
FREEZE_S = SILENCE_S + 1
UNREACHABLE = {"key": "node.kubernetes.io/unreachable", "effect": "NoSchedule"}


def kill_server(stage, *, name):
    """For long enough that a slice ends meanwhile."""
    plane = stage.engine.plane
    stage.wait_for_a_start()
    with stage.engine.outage():
        command = plane.processes[name].args
        plane.kill(name)
        try:
            stage.let_pass(2 * SLICE_S)
        finally:
            if name == "kube-apiserver":
                plane.start_api_server()
            else:
                plane._spawn(name, *command[command.index(TOOLS / name) + 1 :])


def freeze_server(stage, *, name):
    process = stage.engine.plane.processes[name]
    stage.wait_for_a_start()
    with stage.engine.outage():
        process.send_signal(signal.SIGSTOP)
        try:
            stage.let_pass(FREEZE_S)
        finally:
            process.send_signal(signal.SIGCONT)


def compact_etcd(stage):
    """Again and again, so that no version older than a second can be read."""

    def etcdctl(*arguments):
        command = [TOOLS / "etcdctl", f"--endpoints={stage.engine.plane.etcd}", *arguments]
        return subprocess.run(command, check=True, env={}, capture_output=True).stdout

    for _ in range(2 * SLICE_S):
        # A write, since a revision cannot be compacted twice.
        written = json.loads(etcdctl("put", "faults", "", "--write-out=json"))
        etcdctl("compact", str(written["header"]["revision"]))
        stage.let_pass(1)


def silence_node(stage):
    """Its Pods run on, and hear no notice. It is back before any is given up, so no run may be lost."""
    with _silent(stage, _a_new_pod(stage)["spec"]["nodeName"]):
        stage.let_pass(2 * SLICE_S)


def cut_power(stage):
    """The node is back only once the portal has given up its runs."""
    engine, node = stage.engine, _a_new_pod(stage)["spec"]["nodeName"]
    with _silent(stage, node):
        pods = [pod for pod in engine.running_pods() if pod["spec"]["nodeName"] == node]
        for pod in pods:
            engine.strike(pod)
            engine.kubelet.befall(pod["metadata"]["name"], "hard_reset")
            # As Kubernetes does after 5 minutes.
            engine.plane.call("DELETE", _path(pod), gracePeriodSeconds=1)
        assert pods
        stage.wait_for(lambda: all(_is_released(engine, pod) for pod in pods))


def delete_pod(stage, *, grace_s):
    """With 0, as `kubectl delete --force`."""
    pod = _a_new_pod(stage)
    stage.engine.strike(pod)
    stage.engine.plane.call("DELETE", _path(pod), gracePeriodSeconds=grace_s)


def evict_pod(stage):
    """As `kubectl drain --grace-period=1`."""
    pod = _a_new_pod(stage)
    stage.engine.strike(pod)
    eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "deleteOptions": {"gracePeriodSeconds": 1}}
    stage.engine.plane.call(
        "POST", f"{_path(pod)}/eviction", eviction | {"metadata": {"name": pod["metadata"]["name"]}}
    )


def each_kind():
    return [*_of_kubernetes(), *filter(_suits_kubernetes, faults.each_kind())]


def short_set(chance):
    chosen = [
        partial(kill_server, name="kube-apiserver"),
        *chance.sample(_of_kubernetes()[1:], 2),
        partial(faults.kill_dispatcher, at=chance.choice(POINTS)),
    ]
    return chance.sample(chosen, len(chosen))


def at_random(chance, count):
    def one():
        if chance.random() < 0.4:
            return chance.choice(_of_kubernetes())
        (fault,) = faults.at_random(chance, 1)
        return fault if _suits_kubernetes(fault) else one()

    return [one() for _ in range(count)]


def _of_kubernetes():
    return [
        *(partial(kill_server, name=name) for name in ("kube-apiserver", "kube-scheduler")),
        *(partial(freeze_server, name=name) for name in ("kube-apiserver", "etcd")),
        *map(partial, [compact_etcd, silence_node, cut_power, evict_pod]),
        partial(delete_pod, grace_s=0),
        *(partial(faults.kill_dispatcher, at=point) for point in GO_POINTS),
        *(partial(faults.freeze_one_of_two_dispatchers, at=point) for point in GO_POINTS),
    ]


def _suits_kubernetes(fault):
    """Kubernetes' clock cannot be stepped along with the portal's."""
    return fault.func is not faults.step_clock


def _a_new_pod(stage):
    """One that has just begun to run, and so has work left."""
    engine, found = stage.engine, []
    old = {pod["metadata"]["uid"] for pod in engine.running_pods()}

    def look():
        found[:] = [pod for pod in engine.running_pods() if pod["metadata"]["uid"] not in old]
        return found

    stage.wait_for(look)
    return found[0]


@contextmanager
def _silent(stage, node):
    """The test marks the node, since the controller that would is off."""
    engine = stage.engine

    def mark(ready, taints):
        condition = {"type": "Ready", "status": ready, "lastTransitionTime": timestamp()}
        engine.sandbox.change_node(node, spec={"taints": taints}, status={"conditions": [condition]})

    with engine.outage():
        with engine.kubelet.lock:
            engine.kubelet.silent.add(node)
        mark("Unknown", [UNREACHABLE])
        try:
            yield
        finally:
            engine.kubelet.silent.remove(node)
            mark("True", None)


def _is_released(engine, pod):
    """The portal takes its finalizer off a Pod once it has stored the run's end."""
    return names.FINALIZER not in engine.plane.call("GET", _path(pod))["metadata"].get("finalizers", [])


def _path(pod):
    return f"{PODS}/{pod['metadata']['name']}"
