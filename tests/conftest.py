import gc
import signal
import time
from dataclasses import replace
from datetime import timedelta
from unittest.mock import Mock

import pytest
from django.core.cache import cache
from rest_framework.test import APIClient

from budgets import locking
from budgets.accounting import midnights
from gpuportal.core.services.tokens import create_token
from scheduling.backends.protocol import BackendError
from scheduling.backends.registry import KINDS
from scheduling.live import edition
from scheduling.monitoring.reconciliation import differences_in
from scheduling.simulator.forecasting.forecast import forecast
from tests.fake_cluster import FakeCluster
from tests.lab import MORNING
from tests.lab_copies import copy_of_the_lab
from tests.skipped_cycles import SkippedCycles

pytest_plugins = ["tests.backends.nvml_stand_in"]

ON_REQUEST = (
    "live",
    "browser",
    "exhaustive",
    "accessibility",
    "slurm",
    "kubernetes",
    "torch",
    "install",
    "faults",
    "vm",
)


def pytest_addoption(parser):
    parser.addoption("--faults", type=int, help="with -m faults: this many random ones, not one of each kind")
    parser.addoption("--short", action="store_true", help="with -m faults: only a few kinds")
    parser.addoption("--record", action="store_true", help="with -m vm: rewrite tests/kubernetes/recorded")
    parser.addoption("--seed", type=int, default=0, help="for the faults, and the jobs that compete")


def pytest_configure():
    locking.LONGEST_SILENCE = timedelta(hours=1)  # a whole test is one transaction
    # A shell's background job ignores Ctrl-C, and would pass that on to the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


def pytest_collection_finish():
    gc.freeze()  # or each full collection walks through every module and test
    gc.set_threshold(20_000)


def pytest_collection_modifyitems(config, items):
    """Slow tests run only if -m names them. They then fail if a program that they need is missing."""
    unwanted = {marker for marker in ON_REQUEST if marker not in config.getoption("markexpr")}
    left_out = [item for item in items if unwanted & {marker.name for marker in item.iter_markers()}]
    config.hook.pytest_deselected(items=left_out)
    items[:] = [item for item in items if item not in left_out]


@pytest.fixture(autouse=True)
def empty_cache():
    cache.clear()
    edition._edition_at.cache_clear()


@pytest.fixture
def cluster(monkeypatch):
    """Stands in for every cluster's backend."""
    fake = FakeCluster()
    for name, kind in KINDS.items():
        monkeypatch.setitem(KINDS, name, replace(kind, connect=lambda *_: fake))
    # Accounts are not read through a backend, and this machine's own Slurm must be left alone.
    no_slurm = Mock(side_effect=BackendError("This test has no Slurm."))
    monkeypatch.setattr("scheduling.backends.slurm.accounts.associations.require_conf", no_slurm)
    return fake


@pytest.fixture
def lab(db, cluster, time_machine, monkeypatch):
    time_machine.move_to(MORNING, tick=False)
    lab = copy_of_the_lab(cluster, time_machine)
    monkeypatch.setattr("scheduling.dispatcher.clock_steps.uptime_s", lambda: time.time() - lab.booted_at)
    lab.skipped_cycles = SkippedCycles(monkeypatch)
    monkeypatch.setattr("scheduling.forecasts.estimates.forecast_in_own_process", forecast)  # it is quicker
    monkeypatch.setattr("scheduling.bookings.withheld.LATE", timedelta.max)  # tests let hours pass in a step
    yield lab
    # Whatever a test did, the books must still add up.
    differences = list(differences_in(lab.pool))
    midnights.forget()
    assert differences == []


@pytest.fixture
def browse(client):
    """`browse(user)` is a test client in which that person is signed in."""

    def sign_in(user):
        client.force_login(user)
        return client

    return sign_in


@pytest.fixture
def api():
    """`api(user)` is an API client with a token of that person's."""

    def with_token(user, **options):
        _, secret = create_token(actor=user, name="test", **options)
        return APIClient(headers={"Authorization": f"Bearer {secret}"})

    return with_token
