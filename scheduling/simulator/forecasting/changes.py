"""What is already known to change in a pool, though no snapshot shows it yet."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from scheduling.planner.snapshot import AccountId, Node


class Funding(NamedTuple):
    """A project's allocations begin or lapse. Amounts are GPU-seconds."""

    begun: int
    # What all that are active from then on have left today. Hours that lapse first are spent first, so
    # whatever the project has beyond this has lapsed.
    at_most: int


@dataclass(frozen=True, slots=True)
class Change:
    """Each part lists only what differs from then on."""

    at: int
    nodes: Sequence[Node] = ()
    weights: Mapping[AccountId, float] = field(default_factory=dict)
    funding: Mapping[AccountId, Funding] = field(default_factory=dict)
