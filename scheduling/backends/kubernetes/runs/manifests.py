"""The Secret and the Pods of a run. A user's text only ever becomes a value."""

import base64
import math
import re
from dataclasses import dataclass, replace
from functools import cached_property

from scheduling.backends.environment import rank_environment
from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Json
from scheduling.backends.kubernetes.options import Options
from scheduling.backends.kubernetes.reading.resources import MEBIBYTE
from scheduling.backends.protocol import Launch, LaunchRefused, Rank
from scheduling.backends.rank import SCRIPT, command_arguments

from .template import Template
from .users import User

# The API server takes nearly any text, and leaves the kubelet to fail on it.
IMAGE = re.compile(r"[A-Za-z0-9\[][A-Za-z0-9._:/@\[\]-]*")
# The device plugin says which GPUs a container gets by variables, and a Pod's own would win over them.
DEVICE_VARIABLES = ("NVIDIA_VISIBLE_DEVICES", "CUDA_VISIBLE_DEVICES")

# Comes before rank.sh, which starts nothing if it finds an order to stop. See go.py.
AWAIT_GO = (
    f"(PATH=$PATH:/usr/bin:/bin; until [ -s {names.GO_FILE} ] || [ -s {names.ORDER_FILE} ]; "
    "do sleep 0.2; done)\n"
)
ANNOTATIONS_AS_FILES = [
    {"path": file.name, "fieldRef": {"fieldPath": f"metadata.annotations['{annotation}']"}}
    for annotation, file in ((names.GO, names.GO_FILE), (names.ORDER, names.ORDER_FILE))
]
VOLUMES = [
    {"name": "gpuportal-order", "downwardAPI": {"items": ANNOTATIONS_AS_FILES}},
    {"name": "gpuportal-run", "emptyDir": {}},
]
MOUNTS = [
    # The whole folder: a file that is mounted by subPath is never refreshed.
    {"name": "gpuportal-order", "mountPath": str(names.ORDER_FILE.parent), "readOnly": True},
    {"name": "gpuportal-run", "mountPath": str(names.RUN_FOLDER)},
]


@dataclass(frozen=True)
class Manifests:
    options: Options
    template: Template
    launch: Launch
    user: User

    def secret(self, *, service_uid: str) -> Json | None:
        """Far more people may read a Pod than a Secret. Kubernetes deletes it with the Service."""
        if not self._own_variables:
            return None
        owner = {"apiVersion": "v1", "kind": "Service", "name": self._name, "uid": service_uid}
        return {
            "metadata": {"name": self._name, "labels": self._labels, "ownerReferences": [owner]},
            "immutable": True,
            "data": {
                name: base64.b64encode(value.encode()).decode() for name, value in self._own_variables.items()
            },
        }

    def pod(self, rank: int) -> Json:
        metadata, spec, place = self.template.metadata, self.template.spec, self.launch.ranks[rank]
        # Not nodeName, which skips the scheduler and with it every check for room.
        terms = [{"matchFields": [{"key": "metadata.name", "operator": "In", "values": [place.node]}]}]
        on_its_node = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        return {
            "metadata": {
                "name": names.pod_name(self.launch.run.key, rank),
                "labels": metadata.get("labels", {}) | self._labels,
                "annotations": metadata.get("annotations", {})
                | {names.GPUS: ",".join(place.gpu_uuids), names.GO: "", names.ORDER: ""},
                "finalizers": [names.FINALIZER],
            },
            "spec": {
                "automountServiceAccountToken": False,
                "enableServiceLinks": False,
                # The default too, except that with hostNetwork it still resolves rank 0's name.
                "dnsPolicy": "ClusterFirstWithHostNet",
                **spec,
                "affinity": spec.get("affinity", {}) | {"nodeAffinity": on_its_node},
                "containers": [self._container(rank)],
                "hostname": f"rank-{rank}",
                "subdomain": self._name,
                "restartPolicy": "Never",
                "schedulingGates": [*spec.get("schedulingGates", []), {"name": names.GATE}],
                "securityContext": pod_security(self.template, self.user),
                "tolerations": self.template.tolerations,
                "volumes": [*spec.get("volumes", []), *VOLUMES],
            },
        }

    def _container(self, rank: int) -> Json:
        given = self.template.container
        arguments = [
            *command_arguments(self.launch.command),
            self.launch.working_directory,
            names.job_folder(self.options.jobs_dir, self.launch.run.job_key),
            names.RUN_FOLDER / "rank",
            names.ORDER_FILE,
            names.RESULT_FILE,
        ]
        return {
            **given,
            "name": names.CONTAINER,
            "image": self._image(),
            "command": ["/bin/sh", "-c", literal(AWAIT_GO + SCRIPT), "rank"],
            "args": [literal(str(argument)) for argument in arguments],
            "env": self._variables(rank),
            "resources": self._resources(rank),
            "securityContext": container_security(self.template),
            "terminationMessagePath": str(names.RESULT_FILE),
            "volumeMounts": [*given.get("volumeMounts", []), *MOUNTS],
        }

    def _image(self) -> str:
        image = self.launch.image
        if not IMAGE.fullmatch(image):
            raise LaunchRefused(f"{image!r} is not the name of a container image.")
        return image

    def _resources(self, rank: int) -> Json:
        place, given = self.launch.ranks[rank], self.template.container.get("resources", {})
        amounts = {self.options.gpu_resource: str(len(place.gpu_uuids))} if place.gpu_uuids else {}
        if place.cpus:
            amounts["cpu"] = str(place.cpus)
        if place.memory_mb:
            amounts["memory"] = f"{place.memory_mb}Mi"
        wanted = {"limits": amounts, "requests": amounts if place.gpu_uuids else self._less_sidecars(place)}
        return given | {kind: given.get(kind, {}) | wanted[kind] for kind in wanted}

    def _less_sidecars(self, place: Rank) -> dict[str, str]:
        """Nodes are reported less one Pod's sidecars for each GPU, so a Pod without any must hold its own."""
        sidecars = self.template.sidecar_requests
        memory_mb = place.memory_mb - math.ceil(sidecars["memory"] / 1000 / MEBIBYTE)
        return {"cpu": f"{max(0, 1000 * place.cpus - sidecars['cpu'])}m", "memory": f"{max(0, memory_mb)}Mi"}

    def _variables(self, rank: int) -> list[Json]:
        """The account's, then the template's, then the run's. Of two with one name, the later is kept."""
        has_home = self.template.volume_at(self.user.home) is not None
        work = names.job_folder(self.options.jobs_dir, self.launch.run.job_key) / "work"
        # The image does not know the account, and libraries that ask for its name or home would fail.
        account = {"USER": self.user.name, "LOGNAME": self.user.name, "HOME": self.user.home}
        variables = _plain(account if has_home else account | {"HOME": str(work)})
        variables |= {variable["name"]: variable for variable in self.template.container.get("env", [])}

        first = f"rank-0.{self._name}.{self.options.namespace}.svc"
        address = first if len(self.launch.ranks) > 1 else "127.0.0.1"
        launch = replace(self.launch, environment=self._own_variables)
        variables |= _plain(rank_environment(launch, rank, master_address=address))
        for name in self._own_variables:
            variables[name] = {"name": name, "valueFrom": {"secretKeyRef": {"name": self._name, "key": name}}}
        return list(variables.values())

    @cached_property
    def _own_variables(self) -> dict[str, str]:
        fixed = rank_environment(replace(self.launch, environment={}), 0, master_address="")
        reserved = {*DEVICE_VARIABLES, *(name for name in fixed if name.startswith("GPUPORTAL_"))}
        return {name: value for name, value in self.launch.environment.items() if name not in reserved}

    @property
    def _name(self) -> str:
        return names.gang_name(self.launch.run.key)

    @property
    def _labels(self) -> dict[str, str]:
        return names.labels_of(self.options.install_id, self.launch.run.key)


def pod_security(template: Template, user: User) -> Json:
    given = template.spec.get("securityContext", {})
    return {
        "seccompProfile": {"type": "RuntimeDefault"},
        # Otherwise the /etc/group of an image, which the user chooses, adds any group that it likes.
        "supplementalGroupsPolicy": "Strict",
        **given,
        "runAsNonRoot": True,
        "runAsUser": user.uid,
        "runAsGroup": user.gid,
        "supplementalGroups": sorted({*user.groups, *given.get("supplementalGroups", [])}),
    }


def container_security(template: Template) -> Json:
    given = template.container.get("securityContext", {})
    return {
        **given,
        "capabilities": {"drop": ["ALL"], **given.get("capabilities", {})},
        "allowPrivilegeEscalation": False,  # an image may hold a setuid program
    }


def _plain(variables: dict[str, str]) -> dict[str, Json]:
    return {name: {"name": name, "value": literal(value)} for name, value in variables.items()}


def literal(text: str) -> str:
    """The kubelet replaces $(NAME) by a variable, and $$ by $."""
    return text.replace("$", "$$")
