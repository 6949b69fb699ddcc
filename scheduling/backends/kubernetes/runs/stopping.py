"""Ending a run: by an order to rank.sh, by deleting what does not obey, and by clearing up after it."""

import math
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime, timedelta

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Api, Rejected
from scheduling.backends.kubernetes.logs import save_logs
from scheduling.backends.kubernetes.options import Options
from scheduling.backends.kubernetes.reading.pods import Pod, annotate, pods_of_run
from scheduling.backends.kubernetes.state import StateFolder
from scheduling.backends.protocol import BackendError, Notice, RunRef
from scheduling.backends.rank import stop_order

from .claims import Stage, decide, make_claim

# Time for the kubelet to show the order and to report the end. Deleting sooner would lose the result.
OVERDUE = timedelta(seconds=10)
# For how long an ended Pod is kept while its log cannot be fetched.
LOG_PATIENCE = timedelta(minutes=5)


def stop(options: Options, notice: Notice) -> None:
    key = notice.run.key
    StateFolder(options).close(key)
    api = Api(options)
    pods = pods_of_run(api, options.install_id, key)
    if all(pod.gated for pod in pods):  # so it may still be in the making
        try:
            decide(api, make_claim(api, options.install_id, key, Stage.VOID), Stage.VOID)
        except Rejected as error:
            if not error.is_refusal:  # what refuses this Service refuses a start too
                raise
        pods = pods_of_run(api, options.install_id, key)
    wind_down(api, options, notice.run, pods, {names.ORDER: stop_order(notice)})


def halt(api: Api, options: Options, run: RunRef, pods: Sequence[Pod]) -> None:
    """Kill the rest of a gang that has lost a rank. Ranks that have had a notice keep their grace."""
    order = stop_order(Notice(run, "", datetime.now(UTC).replace(microsecond=0)))
    unwarned = [pod for pod in pods if names.HALTED in pod.annotations or not _order_of(pod)]
    wind_down(api, options, run, unwarned, {names.ORDER: order, names.HALTED: "yes"})


def wind_down(api: Api, options: Options, run: RunRef, pods: Sequence[Pod], marks: dict[str, str]) -> None:
    kill_at, signal = marks[names.ORDER].split()
    doomed = []
    for pod in pods:
        if pod.ended:
            continue
        earlier_kill_at, first_signal = _order_of(pod) or (math.inf, signal)
        if int(kill_at) < earlier_kill_at:
            annotate(api, pod, marks | {names.ORDER: f"{kill_at} {first_signal}\n"})
        overdue = (datetime.now(UTC) - OVERDUE).timestamp() >= min(int(kill_at), earlier_kill_at)
        if overdue or pod.began_at is None:
            doomed.append(pod)
    kill(api, options, run, doomed)


def kill(api: Api, options: Options, run: RunRef, pods: Sequence[Pod]) -> None:
    # Someone else's deletion may have a long grace, which this one shortens.
    soon = datetime.now(UTC) + timedelta(seconds=2)
    pods = [pod for pod in pods if pod.deleted_by is None or pod.deleted_by > soon]
    save_logs(options, run, pods)
    for pod in pods:
        if pod.deleted_by is None and pod.exit:
            annotate(api, pod, {names.LINGERED: "yes"})
        elif pod.deleted_by is None:
            unstarted = {} if pod.began_at else {names.UNSTARTED: pod.waits_for}
            annotate(api, pod, {names.KILLED: "yes", **unstarted})
        api.delete(api.path("pods", pod.name))


def clean_up(options: Options, run: RunRef) -> None:
    StateFolder(options).close(run.key)
    api = Api(options)
    pods = pods_of_run(api, options.install_id, run.key)
    unsaved = save_logs(options, run, pods)
    lately = datetime.now(UTC) - LOG_PATIENCE
    waiting = [pod for pod in unsaved if pod.finished_at and pod.finished_at > lately]
    for pod in pods:
        if pod not in waiting:
            remove(api, pod)
    if waiting:
        raise BackendError(f"The log of {waiting[0].name} cannot be fetched from {waiting[0].node} yet.")
    api.delete(api.path("services", names.gang_name(run.key)))


def remove(api: Api, pod: Pod) -> None:
    path = api.path("pods", pod.name)
    api.delete(path)
    api.patch(path, {"metadata": {"$deleteFromPrimitiveList/finalizers": [names.FINALIZER]}})


def _order_of(pod: Pod) -> tuple[int, str] | None:
    """The time of the kill, and the signal's number."""
    with suppress(ValueError):
        kill_at, signal = pod.annotations.get(names.ORDER, "").split()
        return int(kill_at), signal
    return None
