"""Counts each caller's requests, in memory that all processes of one web server share.

Libraries share such counts through Redis or a database. An embedded portal has no Redis, and a flood must be
refused before it reaches the database.
"""

import mmap
import time
from collections.abc import Callable

PEOPLE = ADDRESSES = 2**16
NANOSECONDS = 10**9


class RequestRate:
    """Lets a caller through `a_second` times a second, and up to `burst_s` seconds ahead of that pace.

    Make it before the server forks. It takes no lock, so a killed process holds up nobody. The price is that
    two requests of one caller in the same microsecond may count as one.
    """

    def __init__(self, a_second: int, burst_s: int, clock_ns: Callable[[], int] = time.monotonic_ns) -> None:
        self._cost_ns, self._burst_ns = NANOSECONDS // a_second, burst_s * NANOSECONDS
        self._clock_ns = clock_ns
        # For each caller, the moment at which its requests so far are paid off.
        self._paid_at = memoryview(mmap.mmap(-1, 8 * (PEOPLE + ADDRESSES))).cast("q")

    def admits_person(self, person_id: int) -> bool:
        return self._admits(person_id % PEOPLE)

    def admits_address(self, address: str) -> bool:
        """Addresses are kept apart from people, so that no number of strangers can use up a person's turn."""
        return self._admits(PEOPLE + hash(address) % ADDRESSES)

    def _admits(self, place: int) -> bool:
        now = self._clock_ns()
        paid_at = max(self._paid_at[place], now) + self._cost_ns
        if paid_at > now + self._burst_ns:
            return False
        self._paid_at[place] = paid_at
        return True
