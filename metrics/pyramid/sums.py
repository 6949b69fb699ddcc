"""Whole numbers that can be added from day to day, so that no part of a report is ever rounded away."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Mapping
from typing import Self

POOL = "pool"


class Sums:
    """Counts, by subject and by name. A subject is `POOL`, or a kind and a key such as "account:7".

    | Subject | Names |
    | --- | --- |
    | pool | installed, assumed, down, empty_while_waiting |
    | project:ID | funded, spare, busy, idle, and those of `waits.count_preemptions` |
    | outside:[OWNER, ACCOUNT] | outside, busy, idle |
    | account:ID | owed, delivered |
    | node:ID | installed, held, and each cause of being down |
    | waits:ID | those of `waits.count_waits` |
    """

    # Only a whole period needs these kinds, and its trend does not.
    DETAILS = ("node:", "waits:")

    def __init__(self, *stored: Mapping[str, Mapping[str, int]]) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        for part in stored:
            self._add(part, 1)

    def __getitem__(self, subject: str) -> Counter[str]:
        return self._counts[subject]

    def __add__(self, other: Self) -> "Sums":
        return Sums(self._counts, other._counts)

    def __sub__(self, other: Self) -> "Sums":
        difference = Sums(self._counts)
        difference._add(other._counts, -1)
        return difference

    def of_kind(self, kind: str) -> Iterator[tuple[str, Counter[str]]]:
        """The key and the counts of each such subject that has any."""
        prefix = f"{kind}:"
        for subject, counts in self._counts.items():
            if subject.startswith(prefix) and any(counts.values()):
                yield subject.removeprefix(prefix), counts

    def stored(self, *, details: bool) -> dict[str, dict[str, int]]:
        return {
            subject: {name: count for name, count in counts.items() if count}
            for subject, counts in self._counts.items()
            if subject.startswith(self.DETAILS) == details
        }

    def _add(self, other: Mapping[str, Mapping[str, int]], sign: int) -> None:
        for subject, counts in other.items():
            own = self._counts[subject]
            for name, count in counts.items():
                own[name] = own.get(name, 0) + sign * count
