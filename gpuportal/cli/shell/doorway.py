"""Where the shell's job connects."""

import secrets
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Connection, Listener
from queue import Empty, SimpleQueue
from threading import Thread

from .host import KEY_VARIABLE, SOCKET_VARIABLE


class Doorway:
    """A socket with no file, so that a job of any Unix user can reach it. Each side proves a secret key."""

    def __init__(self) -> None:
        name, key = f"gpuportal-shell-{secrets.token_hex(8)}", secrets.token_hex(32)
        self.variables = {SOCKET_VARIABLE: name, KEY_VARIABLE: key}
        self._listener = Listener(f"\0{name}", "AF_UNIX", authkey=key.encode())
        self._arrivals: SimpleQueue[Connection] = SimpleQueue()
        Thread(target=self._accept, daemon=True).start()

    def wait(self, seconds: float) -> Connection | None:
        with suppress(Empty):
            return self._arrivals.get(timeout=seconds)
        return None

    def _accept(self) -> None:
        while True:
            with suppress(AuthenticationError, EOFError, OSError):
                self._arrivals.put(self._listener.accept())
                self._listener.close()
                return
