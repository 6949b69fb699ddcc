"""A Celery broker that needs no server: each message is a file in one folder.

Kombu's own filesystem transport lets a worker take a file that is still being written, which crashes it.
Here a message gets its name only when whole, and belongs to the one worker that succeeds in removing it.
"""

import logging
import os
import time
import uuid
from contextlib import suppress
from pathlib import Path
from queue import Empty
from typing import Any

from kombu import Connection
from kombu.transport import virtual
from kombu.utils import json

logger = logging.getLogger(__name__)


class Channel(virtual.Channel):
    connection: Any  # our Transport

    @property
    def folder(self) -> Path:
        """Made again if someone has emptied the queue by deleting it."""
        folder = Path(self.connection.client.transport_options["folder"])
        if folder.exists():
            return folder
        folder.mkdir(mode=0o700, exist_ok=True)
        if os.geteuid() == 0:  # in isolated mode, the other parts run as the data folder's owner
            owner = folder.parent.stat()
            os.chown(folder, owner.st_uid, owner.st_gid, follow_symlinks=False)
        return folder

    def _put(self, queue: str, message: dict[str, Any], **options: object) -> None:
        name = f"{time.time_ns()}_{uuid.uuid4().hex}"
        draft = self.folder / f"{name}.tmp"
        try:
            with draft.open("x") as file:
                os.fchmod(file.fileno(), 0o644)  # the folder decides who can read
                file.write(json.dumps(message))
            draft.replace(self.folder / f"{name}.{queue}.msg")
        finally:
            draft.unlink(missing_ok=True)

    def _get(self, queue: str, timeout: float | None = None) -> dict[str, Any]:
        for name in self._waiting(queue):
            path = self.folder / name
            try:
                content = path.read_bytes()
                path.unlink()
                return json.loads(content)
            except FileNotFoundError:
                continue  # another worker was quicker
            except ValueError:
                logger.warning("Dropped the damaged message %s, as a loss of power can leave.", name)
        raise Empty

    def _size(self, queue: str) -> int:
        return len(self._waiting(queue))

    def _purge(self, queue: str) -> int:
        names = self._waiting(queue)
        for name in names:
            (self.folder / name).unlink(missing_ok=True)
        return len(names)

    def _waiting(self, queue: str) -> list[str]:
        """File names, oldest first."""
        names = (entry.name for entry in os.scandir(self.folder))
        return sorted(name for name in names if name.partition(".")[2] == f"{queue}.msg")


class Transport(virtual.Transport):
    Channel = Channel
    driver_type = driver_name = "filesystem"
    # Celery declares a queue once for all of a process's connections, so they must share what is declared.
    shared_state = virtual.BrokerState()

    def __init__(self, client: Connection, **options: Any) -> None:
        super().__init__(client, **options)
        self.state = self.shared_state
        self._options: Any = client.transport_options

    def drain_events(self, connection: Any, timeout: float | None = None, **_: Any) -> None:
        """Sleep while the folder is empty. Kombu's look into each queue costs many times as much."""
        folder, until = Path(self._options["folder"]), time.monotonic() + (timeout or 0)
        with suppress(FileNotFoundError):
            while time.monotonic() < until and not any(folder.iterdir()):
                time.sleep(self._options.get("polling_interval", 0.1))
        super().drain_events(connection, timeout and max(0, until - time.monotonic()))
