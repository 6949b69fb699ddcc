"""What only one running portal can have: its data folder and its port."""

import errno
import fcntl
import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from django.core.management import CommandError

LOOPBACK = "127.0.0.1"


@contextmanager
def lock_data_folder(data_dir: Path) -> Iterator[None]:
    """The kernel lets go of this lock when we end, so a crash leaves nothing to clear away."""
    descriptor = os.open(data_dir, os.O_RDONLY | os.O_DIRECTORY)
    try:
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            raise CommandError(
                f"GPU Portal is already running on {data_dir}. "
                "Stop it first, or set GPUPORTAL_DATA_DIR to another folder."
            ) from None
        yield
    finally:
        os.close(descriptor)


def listen_on(port: int) -> socket.socket:
    """We hold the socket and lend it to the web server, so requests wait while that restarts."""
    if not 0 <= port <= 65535:
        raise CommandError(f"--port must be from 0 to 65535, not {port}.")
    try:
        return socket.create_server((LOOPBACK, port))
    except OSError as error:
        problem = "is already in use" if error.errno == errno.EADDRINUSE else f"cannot be used ({error})"
        raise CommandError(f"Port {port} {problem}. Choose another with --port.") from error
