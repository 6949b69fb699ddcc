"""The user's side of a local shell: keys go to the host, and its output and our warnings to the screen."""

import os
import sys
import termios
import time
import tty
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from multiprocessing.connection import Connection
from threading import Lock, Thread

from gpuportal.cli.output import say
from gpuportal.client import Job

from . import host
from .countdown import ASK_EVERY_S, Countdown, held_by

TICK_S = 0.25
SAVE_TITLE, RESTORE_TITLE = "\x1b[22;2t", "\x1b[23;2t"


class Relay:
    def __init__(self, connection: Connection, job: Job) -> None:
        self._connection, self._job, self._sending = connection, job, Lock()
        self._countdown = Countdown(job.id)
        self._sent: dict[bytes, str] = {}

    def run(self) -> int | None:
        """Return the shell's exit code, or None if it was killed."""
        self._ask_the_portal()
        self._send_changes()
        job = self._job
        say(f"[Job {job.id}, {self._countdown.text(time.time())}. Leave to free the {held_by(job)}.]")
        with _raw_terminal():
            # Each of these can block, and none may hold up the output.
            _repeat(self._send_keys, 0)
            _repeat(self._send_changes, TICK_S)
            _repeat(self._ask_the_portal, ASK_EVERY_S)
            with suppress(EOFError, OSError):
                return self._show_output()
        return None

    def _show_output(self) -> int:
        title = ""
        while True:
            if self._connection.poll(TICK_S):
                message = self._connection.recv_bytes()
                kind, content = message[:1], message[1:]
                if kind == host.EXIT:
                    return int(content)
                if kind == host.NOTICE:
                    # On a full disk, the notice cannot say how long is left.
                    self._countdown.kill_at = int(content or time.time())
                else:
                    _write(content)
            # Only in a pause, or it might land inside one of the shell's own escape sequences.
            elif title != (title := self._countdown.text(time.time())):
                _write(f"\x1b]2;GPU shell: {title}\a".encode())
            if warning := self._countdown.warning(time.time()):
                _write(f"\r\n\a\x1b[7m {warning} \x1b[0m\r\n".encode())

    def _send_keys(self) -> None:
        if not (keys := os.read(sys.stdin.fileno(), 4096)):
            self._send(b"")  # the terminal is gone
            raise EOFError
        self._send(host.KEYS + keys)

    def _send_changes(self) -> None:
        columns, rows = os.get_terminal_size()
        for kind, text in (
            (host.SIZE, f"{rows} {columns}"),
            (host.COUNTDOWN, self._countdown.text(time.time())),
        ):
            if self._sent.get(kind) != text:
                self._send(kind + text.encode())
                self._sent[kind] = text

    def _ask_the_portal(self) -> None:
        """The slice can be extended. The notice comes through the host, even while the portal is down."""
        self._countdown.renew(self._job)

    def _send(self, message: bytes) -> None:
        with self._sending:
            self._connection.send_bytes(message)


def _repeat(step: Callable[[], None], pause_s: float) -> None:
    def loop() -> None:
        with suppress(OSError, EOFError):
            while True:
                time.sleep(pause_s)
                step()

    Thread(target=loop, daemon=True).start()


@contextmanager
def _raw_terminal() -> Iterator[None]:
    before = termios.tcgetattr(sys.stdin)
    tty.setraw(sys.stdin, termios.TCSANOW)
    _write(SAVE_TITLE.encode())
    try:
        yield
    finally:
        with suppress(OSError, termios.error):
            _write(RESTORE_TITLE.encode())
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def _write(output: bytes) -> None:
    sys.stdout.buffer.write(output)
    sys.stdout.buffer.flush()
