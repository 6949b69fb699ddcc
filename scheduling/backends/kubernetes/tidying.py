"""Measuring and deleting jobs' folders. The portal cannot reach their volume, so a short Pod does it.

One call starts the Pod, as the jobs' owner and without GPUs, and a later call collects what it printed.
"""

import hashlib
import json
from collections.abc import Sequence
from datetime import UTC, datetime, timedelta

from scheduling.backends.folders import Action, Visit, visit_to_job_folders
from scheduling.backends.protocol import BackendError, FilesReport, LaunchRefused, RunRef

from . import names
from .api import NODES, Api, Json
from .options import Options
from .reading.nodes import Node
from .reading.observing import gpu_nodes
from .reading.pods import Pod
from .runs.manifests import container_security, literal, pod_security
from .runs.template import BadTemplate, Template
from .runs.users import user_named

# A label whose value is the Pod's action, and an annotation that lists its runs and their jobs' folders.
ACTION = f"{names.PREFIX}tidying"
FOLDERS = f"{names.PREFIX}folders"
# For each action, so that a backlog never uses up the Pods that a quota or a node allows.
MOST_PODS = 2
MOST_NODES = 50
LIMITS = {"begin_within_s": 120, "longest_step_s": 300}
START_PATIENCE = timedelta(minutes=15)
# It asks for nothing, so that it fits on a full node and takes no room that was planned for a run.
RESOURCES = {"requests": {"cpu": "0", "memory": "0"}, "limits": {"cpu": "1", "memory": "512Mi"}}


def visit_jobs(
    options: Options, runs: Sequence[RunRef], action: Action, image: str
) -> dict[str, FilesReport]:
    (account,) = {run.unix_account for run in runs}
    if not (options.jobs_dir and account):  # their folders ended with their Pods, or they never started
        return {run.key: FilesReport() for run in runs}

    api = Api(options)
    purpose = repr((options.install_id, options.jobs_dir, options.node_selector, account))
    name = f"gp-{action}-{hashlib.sha256(purpose.encode()).hexdigest()[:16]}"
    labels = {names.INSTALL: options.install_id, ACTION: action}
    selector = ",".join(f"{label}={value}" for label, value in labels.items())
    found = api.collect(api.path("pods"), _with_age, labels=selector)

    for pod, age in found:
        if pod.name == name:
            reports = _collect(api, pod, age, action)
            return {run.key: reports[run.key] for run in runs if run.key in reports}
    if (
        sum(not pod.ended and (bool(pod.started_at) or age < START_PATIENCE) for pod, age in found)
        < MOST_PODS
    ):
        folders = {run.key: str(names.job_folder(options.jobs_dir, run.job_key)) for run in runs}
        try:
            template = Template.parse(options)
            spec = _spec(
                api, options, template, account, image, *visit_to_job_folders(action, folders, **LIMITS)
            )
        except (BadTemplate, LaunchRefused) as error:
            raise BackendError(str(error)) from error
        metadata = {
            "name": name,
            "labels": template.metadata.get("labels", {}) | labels,
            "annotations": template.metadata.get("annotations", {}) | {FOLDERS: json.dumps(folders)},
        }
        api.create(api.path("pods"), {"metadata": metadata, "spec": spec})
    return {}


def _with_age(pod: Json) -> tuple[Pod, timedelta]:
    return Pod.parse(pod), datetime.now(UTC) - datetime.fromisoformat(pod["metadata"]["creationTimestamp"])


def _collect(api: Api, pod: Pod, age: timedelta, action: Action) -> dict[str, FilesReport]:
    is_stuck = not pod.started_at and age > START_PATIENCE
    if pod.deleted_by or not (pod.exit or pod.ended or is_stuck):
        return {}
    path, reports = api.path("pods", pod.name), {}
    visit, _ = visit_to_job_folders(action, json.loads(pod.annotations[FOLDERS]), **LIMITS)
    try:
        if pod.log_is_readable:
            # The image may be the owner's own, and print anything.
            params = {"container": names.CONTAINER, "limitBytes": str(1024 * len(visit.folders))}
            reports = visit.reports(b"".join(api.stream("GET", f"{path}/log", params=params)))
    finally:
        api.delete(path)
    if not reports and not (pod.exit and pod.exit.code == 0):
        cause = pod.disruption or pod.waits_for or (pod.exit and f"It exited with code {pod.exit.code}.")
        raise BackendError(f"The Pod {pod.name} could not {action} the jobs' folders. {cause or ''}".strip())
    return reports


def _spec(
    api: Api, options: Options, template: Template, account: str, image: str, visit: Visit, script: str
) -> Json:
    given = template.container
    container = {
        **{field: given[field] for field in ("imagePullPolicy", "volumeMounts") if field in given},
        "name": names.CONTAINER,
        "image": given.get("image") or image,
        "command": ["/bin/sh", "-c", literal(script)],
        # A CUDA image asks NVIDIA's runtime for all of the node's GPUs.
        "env": [*given.get("env", []), {"name": "NVIDIA_VISIBLE_DEVICES", "value": "void"}],
        "resources": RESOURCES,
        "securityContext": container_security(template),
    }
    return {
        "automountServiceAccountToken": False,
        "enableServiceLinks": False,
        **{field: value for field, value in template.spec.items() if field != "resourceClaims"},
        "activeDeadlineSeconds": int(START_PATIENCE.total_seconds()) + visit.timeout_s,
        "affinity": {"nodeAffinity": _on_a_node_of_the_cluster(api, options, template)},
        "containers": [container],
        "restartPolicy": "Never",
        "securityContext": pod_security(template, user_named(account)),
        "tolerations": template.tolerations,
    }


def _on_a_node_of_the_cluster(api: Api, options: Options, template: Template) -> Json:
    """Those are known to reach the volume, and may well have the image."""
    nodes = gpu_nodes(options, api.collect(NODES, Node.parse, labels=options.node_selector))
    strict = template.has_strict_groups
    usable = [node for node in nodes if not node.closed_because(template.tolerations, strict_groups=strict)]
    terms = [
        {"matchFields": [{"key": "metadata.name", "operator": "In", "values": [node.name]}]}
        for node in (usable or nodes)[:MOST_NODES]
    ]
    return {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
