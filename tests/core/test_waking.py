"""Waking the dispatcher: at once, but not once for each of a flood of changes."""

import socket
from types import SimpleNamespace

import pytest
from celery import Celery

from gpuportal.celery import app
from gpuportal.core import background


@pytest.fixture
def wake_at(db, monkeypatch, django_capture_on_commit_callbacks):
    """Makes a change at a given second, and returns the seconds for which it woke the dispatcher."""
    monkeypatch.setattr(background, "_wake_due_at", {})
    monkeypatch.setattr(background, "_broker_rests_until", 0)

    def wake(second, pool_id=1):
        due = []
        monkeypatch.setattr(background, "time", SimpleNamespace(monotonic=lambda: second))
        monkeypatch.setattr(app, "send_task", lambda *_, countdown, **__: due.append(second + countdown))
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


def test_a_redis_that_never_answers_is_tried_once_and_then_left_alone_for_a_while(
    db, monkeypatch, caplog, django_capture_on_commit_callbacks
):
    now = SimpleNamespace(monotonic=lambda: 0)
    monkeypatch.setattr(background, "time", now)
    monkeypatch.setattr(background, "_wake_due_at", {})
    monkeypatch.setattr(background, "_broker_rests_until", 0)

    def change():
        with django_capture_on_commit_callbacks(execute=True):
            background.wake_dispatcher(1)
            background.run_after_commit("core.deliver")
        return caplog.text.count("Timeout reading")

    # The kernel completes connections to a socket that listens, and nobody ever reads them.
    with socket.create_server(("127.0.0.1", 0)) as mute:
        url = f"redis://127.0.0.1:{mute.getsockname()[1]}/0"
        monkeypatch.setattr(background, "app", Celery(broker=url, set_as_current=False))
        assert (change(), change()) == (1, 1)
        now.monotonic = lambda: background.BROKER_REST_S
        assert change() == 2
