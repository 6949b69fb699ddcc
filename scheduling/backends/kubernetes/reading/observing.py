"""One look at the cluster, in a few requests however many jobs there are.

Mirrors may be behind, so all that they may say of a run is that it still runs. The server is asked the rest.
"""

import logging
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from functools import partial

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import ALL_PODS, NODES, Api
from scheduling.backends.kubernetes.options import Options
from scheduling.backends.kubernetes.runs.claims import RunService, Stage
from scheduling.backends.kubernetes.runs.go import give_go
from scheduling.backends.kubernetes.runs.silence import note_silences
from scheduling.backends.kubernetes.runs.stopping import OVERDUE, halt, kill
from scheduling.backends.protocol import BackendError, Observation, RunRef, RunReport, RunState

from .inventory import node_reports, outside_reports
from .mirrors import mirrored
from .nodes import Node
from .pods import Pod
from .pulls import pulls_under_way
from .reports import ending_of, report_on

logger = logging.getLogger(__name__)

# More would make a selector too long for some proxies.
MOST_KEYS = 50


def observe(options: Options, runs: Collection[RunRef], since: datetime | None) -> Observation:
    api = Api(options)
    # Only a dispatcher has looked before, and will again. A server that has lost etcd still serves watches.
    read = partial(mirrored, api) if since and api.is_ready() else api.collect
    pods: list[Pod] = read(ALL_PODS, Pod.parse)
    selected: list[Node] = read(NODES, Node.parse, labels=options.node_selector)
    # Runs go on without a device plugin, and their ends must still be seen.
    with_gpus = whole_gpu_nodes(options, selected) if runs else gpu_nodes(options, selected)
    nodes = {node.name: node for node in selected}

    claims = {}
    if doubtful := _doubtful_keys(options, runs, pods, nodes):
        # In this order, whatever a sealed claim or a bound Pod refers to was there before the next list.
        claims = _claims(api, options, doubtful) if runs else {}
        pods = _read_again(api, options, doubtful, pods)

    wanted = {names.pod_name(run.key, rank) for run in runs for rank in range(run.ranks)}
    own = {pod.name: pod for pod in pods if pod.name in wanted and _is_the_portals(options, pod)}
    nodes_now = nodes
    if any(_seems_stranded(pod, nodes) for pod in own.values()):
        # With no selector, since a node that has only lost its label still runs its Pods.
        nodes_now = {node.name: node for node in api.collect(NODES, Node.parse)}

    reports, pulls = {}, pulls_under_way(partial(read, api.path("events")), own.values(), datetime.now(UTC))
    for run in runs:
        gang = [own.get(names.pod_name(run.key, rank)) for rank in range(run.ranks)]
        # Newer Nodes than Pods could make a run seem lost that had ended before its node went.
        its_nodes = nodes_now if run.key in doubtful else nodes
        claim = claims.get(names.gang_name(run.key))
        if report := _follow(api, options, run, claim, gang, its_nodes, pulls):
            reports[run.key] = replace(report, engine_run=names.gang_name(run.key))

    # A Pod of the portal's that no run accounts for holds GPUs as anyone else's does.
    node_names = {node.name for node in with_gpus}
    others = [pod for pod in pods if pod.node in node_names and own.get(pod.name) is not pod]
    return Observation(
        nodes=node_reports(options, with_gpus, own=own.values(), others=others),
        runs=reports,
        outside=outside_reports(options, others, since),
    )


def whole_gpu_nodes(options: Options, selected: Sequence[Node]) -> list[Node]:
    resource = options.gpu_resource
    return [node for node in selected if node.capacity[resource] and not node.why_not_whole(resource)]


def gpu_nodes(options: Options, selected: Sequence[Node]) -> list[Node]:
    """At least one, or an error that says why there is none."""
    if found := whole_gpu_nodes(options, selected):
        return found
    for node in selected:
        if reason := node.why_not_whole(options.gpu_resource):
            raise BackendError(f"{reason} Turn off the device plugin's sharing, or select other nodes.")
    if options.node_selector and not selected:
        raise BackendError(f"No node matches {options.node_selector}. Correct the node selector.")
    raise BackendError(
        f"No node offers {options.gpu_resource}. Check the resource's name, and that its device plugin runs."
    )


def _doubtful_keys(
    options: Options, runs: Collection[RunRef], pods: Sequence[Pod], nodes: Collection[str]
) -> set[str]:
    """Of runs that do not simply run, and of those that are over but still seem to hold GPUs."""
    own = [pod for pod in pods if _is_the_portals(options, pod) and pod.holds_resources]
    running = {
        pod.name for pod in own if pod.node in nodes and pod.began_at and not (pod.exit or pod.deleted_by)
    }
    steady = {
        run.key for run in runs if all(names.pod_name(run.key, rank) in running for rank in range(run.ranks))
    }
    holding = {key for pod in own if (key := pod.labels.get(names.RUN))}
    return (holding | {run.key for run in runs}) - steady


def _selector(options: Options, keys: Collection[str]) -> str:
    of_runs = f"{names.RUN} in ({','.join(sorted(keys))})" if len(keys) <= MOST_KEYS else names.RUN
    return f"{names.INSTALL}={options.install_id},{of_runs}"


def _claims(api: Api, options: Options, keys: Collection[str]) -> dict[str, RunService]:
    claims = api.collect(api.path("services"), RunService.parse, labels=_selector(options, keys))
    return {claim.name: claim for claim in claims}


def _read_again(api: Api, options: Options, keys: Collection[str], pods: Sequence[Pod]) -> list[Pod]:
    """Return `pods`, with those of these runs as the server has them now."""
    fresh = api.collect(api.path("pods"), Pod.parse, labels=_selector(options, keys))
    kept = [pod for pod in pods if not (_is_the_portals(options, pod) and pod.labels.get(names.RUN) in keys)]
    by_name = {f"{pod.namespace}/{pod.name}": pod for pod in kept + fresh}
    return [by_name[name] for name in sorted(by_name)]


def _seems_stranded(pod: Pod, nodes: Mapping[str, Node]) -> bool:
    """Whether its node's state could make its run lost."""
    node = nodes.get(pod.node)
    return pod.holds_resources and (node is None or (not node.ready and pod.deleted_by is not None))


def _is_the_portals(options: Options, pod: Pod) -> bool:
    return pod.namespace == options.namespace and pod.labels.get(names.INSTALL) == options.install_id


def _follow(
    api: Api,
    options: Options,
    run: RunRef,
    claim: RunService | None,
    gang: Sequence[Pod | None],
    nodes: Mapping[str, Node],
    pulls: Mapping[str, str],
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
        elif not run.is_stopping:
            gang = give_go(api, gang)
        note_silences(api, alive, nodes)
        if lingering := [pod for pod in alive if _outlives_its_job(pod, now)]:
            kill(api, options, run, lingering)
    except BackendError as error:
        logger.warning("Cannot tend the Pods of %s, until the next look: %s", run.key, error)
    return report_on(gang, endings, pulls)


def _outlives_its_job(pod: Pod, now: datetime) -> bool:
    """As when a service mesh has added a container, or its node has only just come back."""
    return bool(pod.exit and pod.finished_at and pod.finished_at + OVERDUE < now)
