"""Showing the way to a session's Jupyter, keeping its tunnel open where kubectl can, and following it."""

import math
import time
from contextlib import suppress
from subprocess import DEVNULL, PIPE, Popen
from threading import Thread

from gpuportal.cli.following import report_end
from gpuportal.cli.output import say, show
from gpuportal.client import Job, PortalError, WayIn

from .countdown import ASK_EVERY_S, Countdown, held_by
from .tools import Tools

# Ctrl-C is also what people press to copy the link.
CONFIRM_WITHIN_S = 5


class Tunnel:
    def __init__(self, tools: Tools, command: str) -> None:
        self._tools, self._command = tools, command
        self._process: Popen[bytes] | None = None

    def open(self) -> bool:
        """Whether it has its port. Until then the link could lead to somebody else's program."""
        if not self._tools.can_run(self._command):
            return False
        self._process = self._tools.start(self._command, stdin=DEVNULL, stdout=PIPE)
        assert self._process.stdout
        if not self._process.stdout.readline():
            self.close()
            return False
        # It prints a line for each connection, and would stop once the pipe was full.
        Thread(target=self._process.stdout.read, daemon=True).start()
        return True

    @property
    def has_dropped(self) -> bool:
        return self._process is not None and self._process.poll() is not None

    def close(self) -> None:
        if self._process:
            self._process.kill()
            self._process.wait()


def follow_jupyter(job: Job, way: WayIn, *, may_cancel: bool) -> int:
    tools = Tools(job, way)
    tunnel = Tunnel(tools, way.tunnel_command)
    try:
        if tunnel.open():
            say(f"[Job {job.id}: Jupyter is ready. This tunnel is already open, so just follow the link:]")
        else:
            say(f"[Job {job.id}: Jupyter is ready. Open this tunnel on your own machine, and then the link:]")
        show(tools.to_type(way.tunnel_command))
        show(way.link)
        how = "press Ctrl-C twice" if may_cancel else f"type `gpuportal cancel {job.id}`"
        say(f"[Whoever has the link can act as you. To free the {held_by(job)}, shut Jupyter down or {how}.]")
        _await_end(job, tunnel, may_cancel=may_cancel)
    finally:
        tunnel.close()
    tools.forget_credentials()
    return report_end(job)


def _await_end(job: Job, tunnel: Tunnel, *, may_cancel: bool) -> None:
    countdown, interrupted_at = Countdown(job.id), -math.inf
    while not job.has_ended:
        try:
            countdown.renew(job)
            if warning := countdown.warning(time.time()):
                say(f"[{warning}]")
            if tunnel.has_dropped and not countdown.kill_at:
                tunnel.open()
            time.sleep(ASK_EVERY_S)
            with suppress(PortalError):
                job.refresh()
        except KeyboardInterrupt:
            if not may_cancel:
                raise
            if time.monotonic() - interrupted_at < CONFIRM_WITHIN_S:
                job.cancel()
                say(f"[Job {job.id} is cancelled.]")
                raise
            interrupted_at = time.monotonic()
            say("[Press Ctrl-C again to stop Jupyter and its kernels.]")
