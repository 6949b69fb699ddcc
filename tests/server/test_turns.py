"""Several beats on one database. tests/faults/test_two_portals.py has real ones."""

import pytest

from gpuportal.core import tasks
from gpuportal.server.turns import HEADER
from tests.lab import MORNING

PERIOD_S = 30


@pytest.fixture
def send(db, time_machine, monkeypatch):
    """Send the task that mails, some seconds later, and return whether it ran."""
    runs = []
    monkeypatch.setattr(tasks, "deliver_due", lambda: runs.append(True))
    time_machine.move_to(MORNING, tick=False)

    def send(beat, after_s=0):
        time_machine.shift(after_s)
        runs.clear()
        tasks.deliver.apply(headers={HEADER: beat} if beat else None, throw=True)
        return bool(runs)

    return send


def test_a_task_runs_once_in_each_period(send):
    assert [send(beat, PERIOD_S / 2) for beat in "ababab"] == [True, False] * 3


def test_a_lone_beat_never_loses_a_turn_even_after_one_that_was_late(send):
    assert send("a")
    assert send("a", 1)


def test_the_other_beat_takes_over_after_a_missed_turn_and_keeps_it(send):
    assert send("a")
    assert [send("b", PERIOD_S), send("b", PERIOD_S), send("a", 1)] == [False, True, False]


def test_a_clock_that_is_set_back_does_not_keep_the_turn_for_a_dead_beat(send):
    assert send("a")
    assert send("b", -3600)


def test_a_task_that_no_beat_sent_always_runs(send):
    assert send("a")
    assert send(None)
