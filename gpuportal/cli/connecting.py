"""The Python client, as it suits somebody who waits at a terminal."""

from gpuportal.client import Portal
from gpuportal.client.connection import TIMEOUT_S

from .output import say

RETRIES = 2


class _PortalInTerminal(Portal):
    def warn(self, warning: str) -> None:
        say(warning)


def connect(url: str | None = None, token: str | None = None, *, timeout: float = TIMEOUT_S) -> Portal:
    return _PortalInTerminal(url, token, timeout=timeout, retries=RETRIES)
