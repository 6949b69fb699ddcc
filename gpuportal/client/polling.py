"""Asking again and again, through a portal's restart, at a pace that a thousand waiting scripts can keep."""

import math
import random
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from .connection import logger
from .errors import PortalError, ServerFault, TimedOut, Unreachable

# A pause is a tenth of the time for which nothing has happened, within these bounds.
SHORTEST_PAUSE_S, LONGEST_PAUSE_S = 0.5, 10

OnTrouble = Callable[[PortalError], None]


def _warn(trouble: PortalError) -> None:
    logger.warning("%s Trying again.", trouble)


class Polling:
    """The caller loops: it asks inside `riding_out_trouble`, and then calls `pause`."""

    def __init__(self, subject: str, timeout: float | None, on_trouble: OnTrouble | None = None) -> None:
        self._subject, self._timeout_s = subject, math.inf if timeout is None else timeout
        self._on_trouble = on_trouble or _warn
        self._began_at = self._quiet_since = time.monotonic()
        self._trouble: PortalError | None = None

    @contextmanager
    def riding_out_trouble(self, *also: type[PortalError]) -> Iterator[None]:
        """Tells of each spell of trouble once."""
        passing: tuple[type[PortalError], ...] = (Unreachable, ServerFault, *also)
        try:
            yield
        except passing as trouble:
            if self._trouble is None:
                self._on_trouble(trouble)
            self._trouble = trouble
        else:
            self._trouble = None

    def note_news(self) -> None:
        self._quiet_since = time.monotonic()

    def pause(self) -> None:
        now = time.monotonic()
        if (left_s := self._began_at + self._timeout_s - now) <= 0:
            state = "could not be asked about" if self._trouble else "has not ended"
            raise TimedOut(f"{self._subject} {state} after {self._timeout_s:g} s.") from self._trouble
        pause_s = min(max((now - self._quiet_since) / 10, SHORTEST_PAUSE_S), LONGEST_PAUSE_S)
        # Uneven, so that scripts which began together do not ask together. The caller's seed is left alone.
        time.sleep(min(pause_s * random.SystemRandom().uniform(0.8, 1), left_s))
