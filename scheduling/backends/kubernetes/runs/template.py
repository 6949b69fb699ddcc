"""The administrator's Pod template, and what it must leave to the portal."""

import json
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any, Self

import yaml
from lightkube.models.core_v1 import PodSpec
from lightkube.models.meta_v1 import ObjectMeta

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Json
from scheduling.backends.kubernetes.options import Options
from scheduling.backends.kubernetes.reading.resources import requests_of

QUANTITIES = ("divisor", "limits", "overhead", "requests", "sizeLimit")
IDENTITY = ("securityContext.runAsUser", "securityContext.runAsGroup", "securityContext.runAsNonRoot")
OWNED_IN_SPEC = (
    *IDENTITY,
    "activeDeadlineSeconds",
    "affinity.nodeAffinity",
    "hostname",
    "nodeName",
    "nodeSelector",
    "resources",
    "restartPolicy",
    "subdomain",
)
OWNED_IN_CONTAINER = (
    *IDENTITY,
    "args",
    "command",
    "resources.limits.cpu",
    "resources.limits.memory",
    "resources.requests.cpu",
    "resources.requests.memory",
    "restartPolicy",
    "securityContext.allowPrivilegeEscalation",
    "securityContext.privileged",
    "terminationMessagePath",
    "terminationMessagePolicy",
    "workingDir",
)


class BadTemplate(Exception):
    """The message is for an administrator, and says what to change."""


@dataclass(frozen=True)
class Template:
    metadata: Json
    # Without its containers.
    spec: Json
    container: Json
    gpu_resource: str

    @classmethod
    def parse(cls, options: Options) -> Self:
        pod = _load(options.pod_template)
        metadata, spec = pod.get("metadata", {}), pod.get("spec", {})
        container, *more = spec.pop("containers", None) or [{}]
        if more:
            raise BadTemplate(
                "The Pod template has more than one container, so its Pods might never end. "
                "Make the others initContainers with restartPolicy: Always."
            )
        template = cls(metadata, spec, container, options.gpu_resource)
        if owned := list(template._owned_fields()):
            raise BadTemplate(f"The Pod template sets what the portal must set. Remove {', '.join(owned)}.")
        return template

    @classmethod
    def parse_or_empty(cls, options: Options) -> Self:
        """A bad template stops new runs, but must not hide those that are running."""
        try:
            return cls.parse(options)
        except BadTemplate:
            return cls({}, {}, {}, options.gpu_resource)

    @property
    def tolerations(self) -> list[Json]:
        """GPU nodes are often tainted with the resource's name, to keep Pods without a GPU away."""
        for_gpus = {"key": self.gpu_resource, "operator": "Exists", "effect": "NoSchedule"}
        return [*self.spec.get("tolerations", []), for_gpus]

    @property
    def has_strict_groups(self) -> bool:
        return self.spec.get("securityContext", {}).get("supplementalGroupsPolicy", "Strict") == "Strict"

    @property
    def sidecar_requests(self) -> Counter[str]:
        sidecars = [it for it in self.spec.get("initContainers", []) if it.get("restartPolicy") == "Always"]
        return requests_of({"containers": sidecars})

    def mount_at(self, path: str) -> Json:
        mounts = self.container.get("volumeMounts", [])
        above = [mount for mount in mounts if PurePosixPath(path).is_relative_to(mount["mountPath"])]
        return max(above, key=lambda mount: len(mount["mountPath"]), default={})

    def volume_at(self, path: str) -> Json | None:
        """The template's volume that this path is on."""
        nearest = self.mount_at(path)
        return next((it for it in self.spec.get("volumes", []) if it["name"] == nearest.get("name")), None)

    def _owned_fields(self) -> Iterator[str]:
        yield from (f"metadata.{key}" for key in self.metadata if key not in ("labels", "annotations"))
        for kind in ("labels", "annotations"):
            yield from (key for key in self.metadata.get(kind, {}) if key.startswith(names.PREFIX))
        yield from (f"spec.{path}" for path in OWNED_IN_SPEC if _has(self.spec, *path.split(".")))
        for path in OWNED_IN_CONTAINER:
            if _has(self.container, *path.split(".")):
                yield f"the container's {path}"
        if any(_has(self.container, "resources", kind, self.gpu_resource) for kind in ("limits", "requests")):
            yield f"the container's {self.gpu_resource}"
        for variable in self.container.get("env", []):
            if variable["name"].startswith("GPUPORTAL_"):
                yield f"the variable {variable['name']}"


def _load(text: str) -> Json:
    try:
        # By way of JSON, which refuses dates and loops, and drops the sharing that anchors make.
        pod = json.loads(json.dumps(yaml.safe_load(text) or {}), object_hook=_without_nulls)
    except (yaml.YAMLError, TypeError, ValueError) as error:
        raise BadTemplate(f"The Pod template is not YAML that Kubernetes reads: {error}") from None
    if not isinstance(pod, dict) or pod.keys() - {"apiVersion", "kind", "metadata", "spec"}:
        raise BadTemplate("The Pod template must be written as a Pod is: with metadata and spec at the top.")
    try:
        ObjectMeta.from_dict(pod.get("metadata", {}))
        spec = _with_quantities_as_text({"containers": [], **pod.get("spec", {})})
        PodSpec.from_dict(spec | {"containers": [{"name": "", **each} for each in spec["containers"]]})
        requests_of(spec)
    except (TypeError, ValueError) as error:
        raise BadTemplate(f"The Pod template has a field of the wrong form: {error}") from None
    return pod


def _without_nulls(mapping: Json) -> Json:
    return {key: value for key, value in mapping.items() if value is not None}


def _with_quantities_as_text(value: Any, *, is_quantity: bool = False) -> Any:
    """Kubernetes takes `cpu: 1`, and lightkube's models only `cpu: "1"`."""
    if isinstance(value, list):
        return [_with_quantities_as_text(each) for each in value]
    if isinstance(value, dict):
        return {
            key: _with_quantities_as_text(each, is_quantity=is_quantity or key in QUANTITIES)
            for key, each in value.items()
        }
    return str(value) if is_quantity else value


def _has(mapping: Json, *path: str) -> bool:
    return path[0] in mapping and (len(path) == 1 or _has(mapping[path[0]], *path[1:]))
