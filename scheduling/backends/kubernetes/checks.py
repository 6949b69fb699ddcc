"""The connection check: everything that watching or governing needs, tried without changing anything."""

from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from http import HTTPStatus
from pathlib import PurePosixPath

from scheduling.backends.protocol import BackendError, Finding, Launch, LaunchRefused, Rank, RunRef, Severity

from . import service_account, sessions
from .api import NODES, Api, Rejected, Unreachable
from .options import Options
from .reading.inventory import model_of
from .reading.nodes import Node
from .reading.observing import gpu_nodes
from .runs.claims import Stage, service_manifest
from .runs.manifests import Manifests
from .runs.template import BadTemplate, Template
from .runs.users import User

ACCESS_REVIEWS = "/apis/authorization.k8s.io/v1/selfsubjectaccessreviews"
# Verbs by resource, as deploy/kubernetes grants them.
TO_WATCH = {"nodes": ["list", "watch"], "pods": ["list", "watch"]}
TO_GOVERN = {
    "pods": ["create", "get", "patch", "delete"],
    "pods/log": ["get"],
    "services": ["create", "get", "list", "patch", "delete"],
    "secrets": ["create"],
}
# Governing works without these, less well: a namespace (empty for the jobs'), a right, and what is lost.
TO_GOVERN_WELL = [
    ("", {"verb": "list", "resource": "events"}, "it cannot wait for a slow pull of an image"),
    ("", {"verb": "watch", "resource": "events"}, "it lists them in every cycle of a slow pull"),
    (
        "kube-node-lease",
        {"verb": "get", "resource": "leases", "group": "coordination.k8s.io"},
        "a run on a node that restarts is charged for up to a minute too long",
    ),
]
NOBODY = User("nobody", 65534, 65534, [65534], "/nonexistent")


def check(options: Options, *, governed: bool) -> list[Finding]:
    findings: list[Finding] = []
    try:
        for finding in _findings(options, governed=governed):
            findings.append(finding)
    except Unreachable as error:
        advice = "Check the kubeconfig's server and certificate, and the network."
        advice = service_account.IF_UNREACHABLE if options.in_cluster else advice
        findings.append(_problem(f"{error} {advice}"))
    except Rejected as error:
        expired = "Kubernetes does not accept the kubeconfig's credentials. Put a valid token in it."
        expired = service_account.IF_REFUSED if options.in_cluster else expired
        findings.append(_problem(expired if error.code == HTTPStatus.UNAUTHORIZED else str(error)))
    except BackendError as error:
        findings.append(_problem(str(error)))
    return findings


def _findings(options: Options, *, governed: bool) -> Iterator[Finding]:
    api = Api(options)
    cannot_watch = list(_missing_rights(api, TO_WATCH, namespace=""))
    cannot_govern = list(_missing_rights(api, TO_GOVERN, namespace=options.namespace)) if governed else []
    yield Finding(Severity.OK, "Kubernetes answers, and accepts the credentials.")
    yield from cannot_watch + cannot_govern
    if governed and not cannot_govern:
        yield from _missing_lesser_rights(api, options)
        yield from _lacks_for_sessions(api, options)
    if any(finding.severity == Severity.PROBLEM for finding in cannot_watch):
        return

    selected = _selected_nodes(api, options)
    nodes = gpu_nodes(options, selected)
    gpus: Counter[str] = Counter()
    for node in nodes:
        gpus[model_of(options, node)] += node.capacity[options.gpu_resource] // 1000
    found = ", ".join(f"{count} × {model}" for model, count in sorted(gpus.items()))
    yield Finding(Severity.OK, f"Found {found} on {len(nodes)} node{'s' * (len(nodes) > 1)}.")
    if shared := [reason for node in selected if (reason := node.why_not_whole(options.gpu_resource))]:
        yield _warning(f"{shared[0]} Such nodes are left out.")
    if len(gpus) > 1:
        yield _warning("A pool is for GPUs of one type. Choose one with the node selector.")
    if options.switch_label and not any(options.switch_label in node.labels for node in nodes):
        yield _warning(f"No node has the label {options.switch_label}. Correct the switch label.")
    if not governed:
        return

    try:
        template = Template.parse(options)
    except BadTemplate as error:
        yield _problem(str(error))
        return
    yield from _storage(options, template)
    yield from _fitness(nodes, template)
    if not cannot_govern:
        yield _dry_run(api, options, template, nodes[0])


def _missing_rights(api: Api, rights: dict[str, list[str]], *, namespace: str) -> Iterator[Finding]:
    for name, verbs in rights.items():
        if missing := _missing_verbs(api, name, verbs, namespace):
            place = f"in the namespace {namespace}" if namespace else "across the cluster"
            remedy = "govern.yaml there, and check the name" if namespace else "watch.yaml"
            lack = f"The portal may not {', '.join(missing)} {name} {place}"
            if missing == ["watch"]:
                yield _warning(f"{lack}, so it lists them in every cycle. Apply deploy/kubernetes/{remedy}.")
            else:
                yield _problem(f"{lack}. Apply deploy/kubernetes/{remedy}.")


def _missing_lesser_rights(api: Api, options: Options) -> Iterator[Finding]:
    for namespace, right, loss in TO_GOVERN_WELL:
        if not _may(api, right | {"namespace": namespace or options.namespace}):
            lack = f"The portal may not {right['verb']} {right['resource']}"
            yield _warning(f"{lack}, so {loss}. Apply deploy/kubernetes/govern.yaml.")


def _lacks_for_sessions(api: Api, options: Options) -> Iterator[Finding]:
    for name, verbs in sessions.PORTALS_RIGHTS.items():
        group = sessions.RBAC if name.startswith("role") else ""
        if missing := _missing_verbs(api, name, verbs, options.namespace, group):
            yield _warning(
                f"The portal may not {missing[0]} {name}, so no session can start. {sessions.REMEDY}"
            )
            break
    if sessions.lacks_address(options):
        yield _warning(sessions.NO_ADDRESS)


def _missing_verbs(api: Api, name: str, verbs: list[str], namespace: str, group: str = "") -> list[str]:
    resource, _, subresource = name.partition("/")
    target = {"namespace": namespace, "group": group, "resource": resource, "subresource": subresource}
    return [verb for verb in verbs if not _may(api, target | {"verb": verb})]


def _may(api: Api, attributes: dict[str, str]) -> bool:
    review = api.create(ACCESS_REVIEWS, {"spec": {"resourceAttributes": attributes}}) or {}
    return bool(review.get("status", {}).get("allowed"))


def _selected_nodes(api: Api, options: Options) -> list[Node]:
    try:
        return api.collect(NODES, Node.parse, labels=options.node_selector)
    except Rejected as error:
        if error.code != HTTPStatus.BAD_REQUEST:
            raise
        raise BackendError(f"Correct the node selector: {error.message}") from error


def _storage(options: Options, template: Template) -> Iterator[Finding]:
    if not options.jobs_dir:
        yield _warning(
            "With no jobs folder, checkpoints do not outlive a run, so a preempted job starts over. "
            "Mount a shared volume in the Pod template, and name a folder on it."
        )
    elif not PurePosixPath(options.jobs_dir).is_absolute():
        yield _problem("The jobs folder must be an absolute path.")
    elif (volume := template.volume_at(options.jobs_dir)) is None:
        yield _problem(f"{options.jobs_dir} is on no volume. Mount a shared one there in the Pod template.")
    elif volume.keys() & {"emptyDir", "ephemeral"}:
        yield _warning(
            f"The volume {volume['name']} ends with its Pod, checkpoints and all. Use a shared one."
        )


def _fitness(nodes: Sequence[Node], template: Template) -> Iterator[Finding]:
    reasons = [node.closed_because(template.tolerations, strict_groups=False) for node in nodes]
    if all(reasons):
        yield _warning(f"No node takes the portal's Pods. {reasons[0]} Open one, or add a toleration.")
    if template.has_strict_groups and (older := [node for node in nodes if not node.has_strict_groups]):
        effect = ", so it takes no job" if older[0].refuses_strict_groups else ""
        yield Finding(
            Severity.PROBLEM if all(node.refuses_strict_groups for node in nodes) else Severity.WARNING,
            f"The container runtime of {older[0].name} cannot keep an image from adding to a job's "
            f"groups{effect}. Upgrade it to containerd 2.0 or CRI-O 1.31. If you trust all images, "
            "you can set supplementalGroupsPolicy: Merge in the Pod template instead.",
        )


def _dry_run(api: Api, options: Options, template: Template, node: Node) -> Finding:
    run = RunRef(f"{options.install_id}-check", "check", NOBODY.name, ranks=1, decided_at=datetime.now(UTC))
    rank = Rank(node.name, ["check"], cpus=1, memory_mb=1024)
    launch = Launch(run, 1, "true", "", {}, [rank], image=template.container.get("image") or "check")
    try:
        api.create(api.path("pods"), Manifests(options, template, launch, NOBODY).pod(0), dry_run=True)
        api.create(
            api.path("services"), service_manifest(options.install_id, run.key, Stage.OPEN), dry_run=True
        )
    except LaunchRefused as error:
        return _problem(f"Correct the Pod template: {error}")
    except Rejected as error:
        if error.reason == "NotFound":
            return _problem(f"There is no namespace {options.namespace}. Create it, or correct its name.")
        if not error.is_refusal:
            raise
        return _problem(
            f"A trial run is refused. Correct the Pod template or the namespace's rules: {error.message}"
        )
    return Finding(Severity.OK, f"Kubernetes accepts a trial Pod in the namespace {options.namespace}.")


def _problem(text: str) -> Finding:
    return Finding(Severity.PROBLEM, text)


def _warning(text: str) -> Finding:
    return Finding(Severity.WARNING, text)
