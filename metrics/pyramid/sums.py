"""Whole numbers that can be added from day to day, so that no part of a report is ever rounded away."""

from collections import Counter, defaultdict
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from typing import Self

POOL = "pool"

Stored = Mapping[str, Mapping[str, int]]


class Sums:
    """Counts, by subject and by name. A subject is `POOL`, or a kind and a key such as "account:7".

    | Subject | Names |
    | --- | --- |
    | pool | installed, assumed, down, empty_while_waiting |
    | project:ID | those of `holdings.Held.counts` and of `waits.count_preemptions`, booked, booked_used |
    | outside:[OWNER, ACCOUNT] | outside, busy, idle |
    | account:ID | owed, delivered, refunded, thrown_away, booked, booked_used |
    | node:ID | installed, held, and each cause of being down |
    | waits:ID | those of `waits.count_waits` |
    """

    # Only a whole period needs these kinds, and its trend does not.
    DETAILS = ("node:", "waits:")

    def __init__(self, *stored: Stored) -> None:
        self._counts: dict[str, Counter[str]] = defaultdict(Counter)
        for part in stored:
            self._add(part)

    def __getitem__(self, subject: str) -> Counter[str]:
        return self._counts[subject]

    def __iadd__(self, other: Self) -> Self:
        self._add(other._counts)
        return self

    def stored(self, *, details: bool) -> dict[str, dict[str, int]]:
        return {
            subject: {name: count for name, count in counts.items() if count}
            for subject, counts in self._counts.items()
            if subject.startswith(self.DETAILS) == details
        }

    def _add(self, other: Stored) -> None:
        for subject, counts in other.items():
            self._counts[subject].update(counts)


@dataclass(frozen=True)
class Total:
    """Stored sums, added and taken away. A subject is worked out only when a report reads it."""

    added: tuple[Stored, ...] = ()
    taken_away: tuple[Stored, ...] = ()

    def __add__(self, other: "Total") -> "Total":
        return Total(self.added + other.added, self.taken_away + other.taken_away)

    def __sub__(self, other: "Total") -> "Total":
        return self + Total(other.taken_away, other.added)

    def __getitem__(self, subject: str) -> Counter[str]:
        return self.together([subject])

    def together(self, subjects: Collection[str]) -> Counter[str]:
        together: dict[str, int] = {}
        for sign, parts in ((1, self.added), (-1, self.taken_away)):
            for part in parts:
                for subject in subjects:
                    for name, count in part.get(subject, {}).items():
                        together[name] = together.get(name, 0) + sign * count
        return Counter(together)

    def subjects(self, kind: str) -> set[str]:
        prefix = f"{kind}:"
        return {
            subject for part in self.added + self.taken_away for subject in part if subject.startswith(prefix)
        }
