"""Asks our own web server whether the portal is working."""

from contextlib import closing
from http import HTTPStatus
from http.client import HTTPConnection, HTTPException

from django.conf import settings

from .claims import LOOPBACK


def own_host_name() -> str:
    """Behind a proxy, the site may answer only to its public name."""
    return next((name.lstrip(".") for name in settings.ALLOWED_HOSTS if name != "*"), LOOPBACK)


def is_healthy(port: int) -> bool:
    with closing(HTTPConnection(LOOPBACK, port, timeout=5)) as connection:
        try:
            connection.request("GET", "/healthz", headers={"Host": own_host_name()})
            return connection.getresponse().status == HTTPStatus.OK
        except (OSError, HTTPException):
            return False
