"""What a scenario is, and what many of them share."""

from dataclasses import dataclass, field

from scheduling.planner.snapshot import Snapshot
from tests.planner.builders import (
    GRACE,
    HANDOVER,
    HEAVY_A,
    LIGHT_B,
    MINUTE,
    NOW,
)

AB = [HEAVY_A, LIGHT_B]
QUICK = 10 * MINUTE
AFTER_NOTICE = NOW + GRACE + HANDOVER


def after_slice(slice_left):
    return NOW + slice_left + GRACE + 2 * HANDOVER


@dataclass
class Scenario:
    """Starts and preemptions must match in full. Waits and promises must match where they are listed."""

    name: str
    given: Snapshot
    starts: dict = field(default_factory=dict)
    preempts: dict = field(default_factory=dict)
    waits: dict = field(default_factory=dict)
    promises: dict = field(default_factory=dict)
    voids: dict = field(default_factory=dict)
