"""The credentials that Kubernetes gives the portal's own Pod, for a cluster that is set to `in_cluster`."""

import functools
import os
import ssl
from pathlib import Path

import httpx2
from lightkube import ConfigError, KubeConfig
from lightkube.config import client_adapter

from scheduling.backends.protocol import BackendError

FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")

IF_UNREACHABLE = "Check that the portal's Pod may reach the API server, if it is under a network policy."
IF_REFUSED = "Kubernetes does not accept the token of the portal's service account. Restart the portal's Pod."


def connection() -> httpx2.Client:
    """Kept while the cluster's certificates are unchanged, and never shared with a forked process."""
    try:
        return _connect((FOLDER / "ca.crt").read_bytes(), os.getpid())
    except (ssl.SSLError, PermissionError) as error:
        raise BackendError(f"The files in {FOLDER} cannot be used: {error.strerror}.") from error
    except (OSError, ConfigError, KeyError) as error:  # a file or a variable is missing
        raise BackendError(
            "The portal has no service account, since it does not run in a Pod that is given one. "
            "Install it with the Helm chart, or name a kubeconfig file instead."
        ) from error


@functools.lru_cache(maxsize=4)
def _connect(certificates: bytes, pid: int) -> httpx2.Client:
    config = KubeConfig.from_service_account(FOLDER).get()
    assert config is not None
    client = client_adapter.Client(config, client_adapter.ConnectionParams(trust_env=False))
    # The kubelet replaces the token within the hour. lightkube would send the old one until it is refused.
    client.auth = _with_present_token
    return client


def _with_present_token(request: httpx2.Request) -> httpx2.Request:
    request.headers["Authorization"] = f"Bearer {(FOLDER / 'token').read_text().strip()}"
    return request
