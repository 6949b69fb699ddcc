"""How the portal differs from a description, in words, and what would end each difference."""

import hashlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from enum import StrEnum

from gpuportal.core.models import User


class Section(StrEnum):
    PEOPLE = "People"
    TREE = "Tree"
    ROLES = "Managers and members"
    POOLS = "Pools and clusters"
    STANDING = "Standing approvals"
    PRICES = "Prices"
    ALLOCATIONS = "Allocations"


class Kind(StrEnum):
    ADD = "add"
    CHANGE = "change"
    REMOVE = "remove"


@dataclass(frozen=True)
class Change:
    section: Section
    kind: Kind
    subject: str
    detail: str
    # Calls the service, as the actor that it is given. It relies on the changes before it.
    make: Callable[[User], object] = field(compare=False, repr=False)

    def __str__(self) -> str:
        return f"{self.subject}: {self.detail}" if self.detail else self.subject


@dataclass
class Difference:
    # In the order in which they are made.
    changes: list[Change] = field(default_factory=list)
    # Removals that were not asked for: what the portal has, and the description leaves out.
    kept: list[Change] = field(default_factory=list)
    # What stays unlike the description and why, and whatever else is worth knowing first.
    notes: list[str] = field(default_factory=list)
    # With any of these, nothing can be applied.
    problems: list[str] = field(default_factory=list)
    # Each checks a cluster, and returns its warnings or raises `Refused`.
    connection_checks: list[Callable[[User], list[str]]] = field(
        default_factory=list, compare=False, repr=False
    )

    @property
    def sections(self) -> list[tuple[Section, list[Change]]]:
        grouped = ((name, [each for each in self.changes if each.section == name]) for name in Section)
        return [(name, changes) for name, changes in grouped if changes]

    @property
    def summary(self) -> str:
        counts = Counter(change.kind for change in self.changes)
        return (
            ", ".join(f"{counts[kind]:,} to {kind}" for kind in Kind if counts[kind]) or "Nothing to change"
        )

    @property
    def fingerprint(self) -> str:
        """Differs whenever applying would do something else."""
        return hashlib.sha256(repr(self.changes).encode()).hexdigest()[:32]
