"""One look at the cluster: a list each of Services, Pods and Nodes, however many jobs there are."""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import ALL_PODS, NODES, Api
from scheduling.backends.kubernetes.options import Options
from scheduling.backends.kubernetes.runs.claims import RunService, Stage
from scheduling.backends.kubernetes.runs.stopping import OVERDUE, halt, kill
from scheduling.backends.protocol import BackendError, Observation, RunRef, RunReport, RunState

from .inventory import node_reports, outside_reports
from .nodes import Node
from .pods import Pod
from .reports import ending_of, report_on

logger = logging.getLogger(__name__)


def observe(options: Options, runs: Collection[RunRef], since: datetime | None) -> Observation:
    api = Api(options)
    # In this order, whatever a sealed claim or a bound Pod refers to was there before the next list.
    claims = _claims(api, options) if runs else {}
    pods = api.collect(ALL_PODS, Pod.parse)
    selected = api.collect(NODES, Node.parse, labels=options.node_selector)
    with_gpus = gpu_nodes(options, selected)

    wanted = {names.pod_name(run.key, rank) for run in runs for rank in range(run.ranks)}
    own = {pod.name: pod for pod in pods if pod.name in wanted and _is_the_portals(options, pod)}
    nodes = {node.name: node for node in selected}
    if options.node_selector and any(pod.holds_resources and pod.node not in nodes for pod in own.values()):
        # A node that has only lost its label still runs its Pods.
        nodes = {node.name: node for node in api.collect(NODES, Node.parse)}

    reports = {}
    for run in runs:
        gang = [own.get(names.pod_name(run.key, rank)) for rank in range(run.ranks)]
        if report := _follow(api, options, run, claims.get(names.gang_name(run.key)), gang, nodes):
            reports[run.key] = replace(report, engine_run=names.gang_name(run.key))

    # A Pod of the portal's that no run accounts for holds GPUs as anyone else's does.
    node_names = {node.name for node in with_gpus}
    others = [pod for pod in pods if pod.node in node_names and own.get(pod.name) is not pod]
    return Observation(
        nodes=node_reports(options, with_gpus, own=own.values(), others=others),
        runs=reports,
        outside=outside_reports(options, others, since),
    )


def gpu_nodes(options: Options, selected: Sequence[Node]) -> list[Node]:
    if found := [node for node in selected if node.capacity[options.gpu_resource]]:
        return found
    if options.node_selector and not selected:
        raise BackendError(f"No node matches {options.node_selector}. Correct the node selector.")
    raise BackendError(
        f"No node offers {options.gpu_resource}. Check the resource's name, and that its device plugin runs."
    )


def _claims(api: Api, options: Options) -> dict[str, RunService]:
    claims = api.collect(
        api.path("services"), RunService.parse, labels=f"{names.INSTALL}={options.install_id}"
    )
    return {claim.name: claim for claim in claims}


def _is_the_portals(options: Options, pod: Pod) -> bool:
    return pod.namespace == options.namespace and pod.labels.get(names.INSTALL) == options.install_id


def _follow(
    api: Api,
    options: Options,
    run: RunRef,
    claim: RunService | None,
    gang: Sequence[Pod | None],
    nodes: Mapping[str, Node],
) -> RunReport | None:
    """A start that was broken off is left out, so that the dispatcher repeats and so completes it."""
    pods = [pod for pod in gang if pod]
    if all(pod.gated for pod in pods):
        if claim and claim.stage == Stage.VOID:
            return RunReport(RunState.FAILED_TO_START, error=claim.reason)
        if claim is None or claim.stage == Stage.OPEN:
            return None
    if any(pod.gated and not pod.ended for pod in pods):
        return None

    now = datetime.now(UTC)
    endings = [ending_of(pod, nodes, now) for pod in gang]
    alive = [pod for pod, ending in zip(gang, endings, strict=True) if pod and not ending]
    try:
        # Bare Pods have no controller, so nothing else does these.
        if alive and any(ending and ending.is_failure for ending in endings):
            halt(api, options, run, alive)
        if lingering := [pod for pod in alive if _outlives_its_job(pod, now)]:
            kill(api, options, run, lingering)
    except BackendError as error:
        logger.warning("Cannot stop the rest of %s, until the next look: %s", run.key, error)
    return report_on(gang, endings)


def _outlives_its_job(pod: Pod, now: datetime) -> bool:
    """As when a service mesh has added a container."""
    return bool(pod.exit and pod.finished_at and pod.finished_at + OVERDUE < now)
