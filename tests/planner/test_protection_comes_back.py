"""An uninterrupted run that was parked, or out of hours, and no longer is."""

from dataclasses import replace

import pytest

from scheduling.planner import plan
from scheduling.planner.snapshot import DAY, HOUR

from .builders import NOW, account, job, node, nodes, pool, run

BUSY = [account("a", 8, standing=1), account("b", 8, standing=1)]


def due(name, placement):
    return replace(run(name, placement, slice_s=3 * DAY, covered_s=HOUR), protection_due_until=NOW + DAY)


def test_it_is_protected_again_if_nobody_wants_its_gpus():
    assert plan(pool(BUSY, nodes(2), [due("a1", {0: 8})])).protected_again == ["a1"]


@pytest.mark.parametrize(
    "snapshot",
    [
        pool([account("a", 4, standing=2), account("b", 4)], nodes(1), [due("a1", {0: 8})], [job("b1", 4)]),
        pool(BUSY, [node(0, draining=True), node(1)], [due("a1", {0: 8})]),
        pool(BUSY, [node(0, maintenance=((NOW + 5 * HOUR, NOW + 6 * HOUR),)), node(1)], [due("a1", {0: 8})]),
        pool(BUSY, nodes(2), [due("a1", {0: 8, 1: 8})]),
    ],
    ids=["a better claim", "a drain", "maintenance", "the cap"],
)
def test_what_would_stop_it_from_starting_stops_that_too(snapshot):
    assert plan(snapshot).protected_again == []
