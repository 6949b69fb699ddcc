"""Tells systemd that the portal has started, as sd_notify(3) does. Without systemd, it does nothing."""

import os
import socket


class StartingUnit:
    def __init__(self) -> None:
        # Taken away from the parts, since gunicorn would report too.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        self._address = f"\0{address[1:]}" if address.startswith("@") else address

    def report_started(self) -> None:
        if self._address:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
                systemd.sendto(b"READY=1", self._address)
