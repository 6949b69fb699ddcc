"""Waiting on real processes, without assuming how fast the machine is."""

import socket
import time
from contextlib import suppress

import psutil


def wait_for(condition, timeout_s=30, *, every_s=0.03):
    """Return the condition's first true value."""
    deadline = time.monotonic() + timeout_s
    while not (value := condition()):
        assert time.monotonic() < deadline, f"Still false after {timeout_s} s: {condition}"
        time.sleep(every_s)
    return value


def is_running(pid):
    with suppress(psutil.NoSuchProcess):
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    return False


def free_port():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]
