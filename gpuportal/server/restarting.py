"""Keeps the portal's parts running, and stops them. It signals no other process, and so never a job."""

import subprocess
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass

from .children import Child

FIRST_DELAY_S = 1
LONGEST_DELAY_S = 30
# A part that lasted this long was working, so its next restart is prompt again.
STEADY_AFTER_S = 60
STOP_TIMEOUT_S = 10


@dataclass
class Part:
    name: str
    child: Child
    process: subprocess.Popen[str] | None = None
    # When it last started, or is next to start.
    start_at: float = 0
    delay_s: int = FIRST_DELAY_S
    deaths: int = 0


class Restarter:
    def __init__(
        self,
        children: Mapping[str, Child],
        say: Callable[[str], object],
        clock: Callable[[], float] = time.monotonic,
    ) -> None:
        self.parts = [Part(name, child) for name, child in children.items()]
        self._say = say
        self._clock = clock

    def restart_dead_parts(self) -> None:
        """Notice what has died, and start what is due."""
        now = self._clock()
        for part in self.parts:
            if part.process is None:
                if now >= part.start_at:
                    # The parts log to stderr. What they print besides is banners and farewells.
                    part.process, part.start_at = part.child.start(stdout=subprocess.DEVNULL), now
            elif (code := part.process.poll()) is not None:
                part.deaths += 1
                self._plan_restart(part, code, now)

    def stop(self, timeout_s: float = STOP_TIMEOUT_S) -> None:
        processes = [part.process for part in self.parts if part.process]
        for process in processes:
            process.terminate()
        deadline = time.monotonic() + timeout_s
        for process in processes:
            with suppress(subprocess.TimeoutExpired):
                process.wait(max(0, deadline - time.monotonic()))
            process.kill()
            process.wait()

    def _plan_restart(self, part: Part, code: int, now: float) -> None:
        if now - part.start_at >= STEADY_AFTER_S:
            part.delay_s = FIRST_DELAY_S
        how = f"was killed by signal {-code}" if code < 0 else f"exited with code {code}"
        self._say(f"The {part.name} {how}. Starting it again in {part.delay_s} s.")
        part.process, part.start_at = None, now + part.delay_s
        part.delay_s = min(2 * part.delay_s, LONGEST_DELAY_S)
