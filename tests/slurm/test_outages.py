"""Which ends are put down to a node that restarted or went silent."""

from datetime import UTC, datetime, timedelta

import pytest

from scheduling.backends.protocol import Intervention, RunReport, RunState
from scheduling.backends.slurm.config import Config
from scheduling.backends.slurm.reading.outages import Outages

START = datetime(2030, 1, 1, tzinfo=UTC)


def at(seconds):
    return START + timedelta(seconds=seconds)


def node(*, booted, silent=None):
    return {
        "name": "n1",
        "state": ["DOWN" if silent else "IDLE"],
        "reason": "Not responding" if silent else "",
        "reason_changed_at": int(at(silent or 0).timestamp()),
        "boot_time": int(at(booted).timestamp()),
    }


def judged(listed, *, has_just_left=True, **changes):
    report = RunReport(
        RunState.EXITED, exit_code=0, started_at=START, ended_at=at(1000), nodes=["n1"], **changes
    )
    outages = Outages.read([listed], Config({"SlurmdTimeout": "300 sec"}))
    report = outages.applied_to(report, has_just_left=has_just_left)
    return report.state, report.ended_at


@pytest.mark.parametrize(
    ("listed", "ended_s"),
    [(node(booted=900), 900), (node(booted=1100), 1000), (node(booted=-50, silent=1000), 700)],
)
def test_a_run_is_lost_and_ends_when_its_node_stopped(listed, ended_s):
    assert judged(listed) == (RunState.LOST, at(ended_s))


def test_a_boot_before_the_run_or_long_after_it_changes_nothing_and_a_cancel_stands():
    unchanged = (RunState.EXITED, at(1000))

    assert judged(node(booted=-50)) == unchanged
    assert judged(node(booted=1100), has_just_left=False) == unchanged
    assert judged(node(booted=900), intervention=Intervention.CANCELLED) == unchanged
