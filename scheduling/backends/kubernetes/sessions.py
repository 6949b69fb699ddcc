"""Letting a session's owner into its Pod, and nobody else into any.

Each session has a service account of its own, whose role names that one Pod. The portal gives its tokens to
the owner, so researchers need no account in Kubernetes. All three objects are deleted with the run's Service.
"""

import base64
from http import HTTPStatus
from pathlib import Path
from shlex import join

from lightkube import KubeConfig

from scheduling.backends.entrances import Entrance
from scheduling.backends.protocol import BackendError, LaunchRefused, RunRef

from . import names, service_account
from .api import Api, Json, Rejected
from .options import Options

RBAC = "rbac.authorization.k8s.io"
# kubectl asks with GET over WebSockets, and with POST otherwise.
OWNERS_RIGHTS = {"pods": ["get"], "pods/exec": ["create", "get"], "pods/portforward": ["create", "get"]}
# Kubernetes lets the portal grant only what it holds.
PORTALS_RIGHTS = OWNERS_RIGHTS | {
    name: ["create"] for name in ("serviceaccounts", "serviceaccounts/token", "roles", "rolebindings")
}
REMEDY = "Apply deploy/kubernetes/govern.yaml again, or upgrade the Helm chart."
NO_ADDRESS = "Sessions need the cluster's option “API server for researchers”."
# A token also stops working with its account, and so with the run.
TOKEN_S = 7 * 24 * 3600


def lacks_address(options: Options) -> bool:
    """The address that the portal's own Pod uses means nothing outside the cluster."""
    return options.in_cluster and not options.public_server


def grant_entry(api: Api, options: Options, run: RunRef, *, service_uid: str) -> None:
    if lacks_address(options):
        raise LaunchRefused(f"Tell an administrator: {NO_ADDRESS}")
    name, pod = names.gang_name(run.key), names.pod_name(run.key, 0)
    metadata = {
        "name": name,
        "labels": names.labels_of(options.install_id, run.key),
        "ownerReferences": [{"apiVersion": "v1", "kind": "Service", "name": name, "uid": service_uid}],
    }
    rules = [
        {"apiGroups": [""], "resources": [resource], "resourceNames": [pod], "verbs": verbs}
        for resource, verbs in OWNERS_RIGHTS.items()
    ]
    binding = {
        "roleRef": {"apiGroup": RBAC, "kind": "Role", "name": name},
        "subjects": [{"kind": "ServiceAccount", "name": name, "namespace": options.namespace}],
    }
    in_rbac = f"/apis/{RBAC}/v1/namespaces/{options.namespace}"
    try:
        api.create(api.path("serviceaccounts"), {"metadata": metadata})
        api.create(f"{in_rbac}/roles", {"metadata": metadata, "rules": rules})
        api.create(f"{in_rbac}/rolebindings", {"metadata": metadata, **binding})
    except Rejected as error:
        if error.code != HTTPStatus.FORBIDDEN:
            raise
        lack = "The portal may not let you into a session's Pod."
        raise LaunchRefused(f"{lack} Tell an administrator: {REMEDY} {error}") from error


def entrance(options: Options, run: RunRef, port: int) -> Entrance:
    place = [f"--namespace={options.namespace}", names.pod_name(run.key, 0)]
    enter = ["/bin/sh", str(names.RUN_FOLDER / "rank" / "enter")]
    return Entrance(
        shell_command=join(
            ["kubectl", "exec", "-it", *place, f"--container={names.CONTAINER}", "--", *enter]
        ),
        tunnel_command=join(["kubectl", "port-forward", "--address=127.0.0.1", *place, str(port)]),
        needs_kubeconfig=True,
    )


def kubeconfig(options: Options, run: RunRef) -> Json:
    api, name = Api(options), names.gang_name(run.key)
    made = api.create(api.path("serviceaccounts", name, "token"), {"spec": {"expirationSeconds": TOKEN_S}})
    if not (token := (made or {}).get("status", {}).get("token")):
        raise BackendError("Kubernetes gave no token.")
    return {
        "apiVersion": "v1",
        "kind": "Config",
        "current-context": name,
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
        "clusters": [{"name": name, "cluster": _cluster(options)}],
        "users": [{"name": name, "user": {"token": token}}],
    }


def _cluster(options: Options) -> Json:
    """Its address and its public certificate. Nothing else of the portal's own kubeconfig is copied."""
    if options.in_cluster:
        return {"server": options.public_server, **_authority(service_account.FOLDER / "ca.crt")}
    config = KubeConfig.from_file(options.kubeconfig).get()
    assert config is not None
    own = config.cluster
    cluster: Json = {"server": options.public_server or own.server}
    if own.certificate_auth_data:
        return cluster | {"certificate-authority-data": own.certificate_auth_data}
    if own.certificate_auth:
        return cluster | _authority(Path(config.abs_file(own.certificate_auth)))
    return cluster | ({"insecure-skip-tls-verify": True} if own.insecure else {})


def _authority(path: Path) -> Json:
    return {"certificate-authority-data": base64.b64encode(path.read_bytes()).decode()}
