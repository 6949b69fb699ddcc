"""A run's headless Service. It gives rank 0 its address, and it decides once whether the run may start."""

from dataclasses import dataclass
from enum import StrEnum
from http import HTTPStatus
from typing import Self

from scheduling.backends.kubernetes import names
from scheduling.backends.kubernetes.api import Api, Json, Rejected
from scheduling.backends.protocol import BackendError

STAGE = f"{names.PREFIX}stage"
REASON = f"{names.PREFIX}reason"
STOPPED_FIRST = "Stopped before it started."


class Stage(StrEnum):
    OPEN = "open"  # Pods are being made, behind their gates
    # An open claim becomes one of these, for good.
    SEALED = "sealed"  # all Pods were made, and may run. One that is missing is never made again
    VOID = "void"  # no gate is ever opened


@dataclass(frozen=True)
class RunService:
    name: str
    uid: str
    version: str
    install_id: str
    stage: Stage
    # Why it is void.
    reason: str

    @classmethod
    def parse(cls, service: Json) -> Self:
        metadata = service["metadata"]
        annotations = metadata.get("annotations", {})
        return cls(
            name=metadata["name"],
            uid=metadata["uid"],
            version=metadata["resourceVersion"],
            install_id=metadata.get("labels", {}).get(names.INSTALL, ""),
            stage=Stage(annotations.get(STAGE, Stage.SEALED)),
            reason=annotations.get(REASON, STOPPED_FIRST),
        )


def service_manifest(install_id: str, run_key: str, stage: Stage) -> Json:
    labels = names.labels_of(install_id, run_key)
    return {
        "metadata": {"name": names.gang_name(run_key), "labels": labels, "annotations": {STAGE: stage}},
        "spec": {"clusterIP": "None", "publishNotReadyAddresses": True, "selector": labels},
    }


def make_claim(api: Api, install_id: str, run_key: str, stage: Stage) -> RunService:
    """Return the run's claim, which is at `stage` only if there was none."""
    path = api.path("services", names.gang_name(run_key))
    # Look first, because a full quota refuses a Service before anyone asks whether it exists.
    manifest = service_manifest(install_id, run_key, stage)
    service = api.get(path) or api.create(api.path("services"), manifest) or api.get(path)
    if service is None:
        raise BackendError("The run's Service was removed while it was being made.")
    return RunService.parse(service)


def decide(api: Api, claim: RunService, stage: Stage, *, reason: str = STOPPED_FIRST) -> Stage:
    """Move an open claim to `stage`, unless someone else decides first. Return what was decided."""
    path = api.path("services", claim.name)
    annotations = {STAGE: stage, REASON: reason if stage == Stage.VOID else None}
    while claim.stage == Stage.OPEN:
        changes = {"metadata": {"resourceVersion": claim.version, "annotations": annotations}}
        try:
            service = api.patch(path, changes)
        except Rejected as error:
            if error.code != HTTPStatus.CONFLICT:
                raise
            service = api.get(path)
        if service is None or service["metadata"]["uid"] != claim.uid:
            return Stage.VOID
        claim = RunService.parse(service)
    return claim.stage
