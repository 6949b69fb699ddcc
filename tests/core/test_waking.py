"""Waking the dispatcher: at once, but not once for each of a flood of changes."""

from types import SimpleNamespace

import pytest

from gpuportal.celery import app
from gpuportal.core import background


@pytest.fixture
def wake_at(db, monkeypatch, django_capture_on_commit_callbacks):
    """Makes a change at a given second, and returns the seconds for which it woke the dispatcher."""
    monkeypatch.setattr(background, "_wake_due_at", {})

    def wake(second, pool_id=1):
        due = []
        monkeypatch.setattr(background, "time", SimpleNamespace(monotonic=lambda: second))
        monkeypatch.setattr(app, "send_task", lambda *_, countdown, retry: due.append(second + countdown))
        with django_capture_on_commit_callbacks(execute=True):
            background.wake_dispatcher(pool_id)
        return due

    return wake


def test_changes_that_are_far_apart_each_wake_it_at_once(wake_at):
    assert (wake_at(0), wake_at(1)) == ([0], [1])


def test_each_change_of_a_flood_is_soon_followed_by_one_of_few_wake_ups(wake_at):
    changes = [number / 128 for number in range(128)]
    wake_ups = [due for second in changes for due in wake_at(second)]
    assert wake_ups == [0, 0.25, 0.5, 0.75, 1]


def test_one_pool_does_not_delay_another(wake_at):
    wake_at(0)
    assert wake_at(0.1, pool_id=2) == [0.1]
