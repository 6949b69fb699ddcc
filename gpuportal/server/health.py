"""Asks our own web server whether the portal is working."""

import httpx2
from django.conf import settings

from .locks import LOOPBACK


def own_host_name() -> str:
    """Behind a proxy, the site may answer only to its public name."""
    return next((name.lstrip(".") for name in settings.ALLOWED_HOSTS if name != "*"), LOOPBACK)


def is_healthy(port: int) -> bool:
    url, headers = f"http://{LOOPBACK}:{port}/healthz", {"Host": own_host_name()}
    try:
        # Without `verify`, it would load the machine's certificates for each look.
        return httpx2.get(url, headers=headers, timeout=5, trust_env=False, verify=False).is_success
    except httpx2.HTTPError:
        return False
