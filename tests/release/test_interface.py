"""A program that was written for a release finds all that it used."""

import os

import pytest

from tests.portal_process import ROOT
from tests.release.deliberate import BREAKS, unannounced
from tests.release.sources import run_inside

# A line of each kind, so that a listing which has gone blind does not pass for one that lost nothing.
SAMPLES = {
    "route /jobs/{}/",
    "PATCH /api/v1/jobs/{id}/",
    "POST /api/v1/jobs/ takes notice_signal = SIGUSR1",
    "POST /api/v1/sweeps/ takes variations.command",
    "GET /api/v1/jobs/ takes query state",
    "GET /api/v1/jobs/ answers results.wait.place as integer",
    "gpuportal run takes --gpus with a value",
    "job file takes sweep",
    "manage.py up takes --demo alone",
    "setting GPUPORTAL_TIME_ZONE",
    "variable GPUPORTAL_NOTICE_FILE",
    "job.saving()",
}


def interface_of(source):
    environment = {**os.environ, "DJANGO_SETTINGS_MODULE": "gpuportal.settings"}
    return run_inside(source, "interface.py", environment)


@pytest.fixture(scope="module")
def then(release):
    return interface_of(release)


@pytest.fixture(scope="module")
def today():
    return interface_of(ROOT)


def test_every_kind_of_thing_is_listed(then):
    assert SAMPLES - set(then["offers"]) == set()
    assert "POST /api/v1/jobs/ requires project" in then["demands"]


def test_all_that_the_release_offered_is_still_there(then, today):
    gone = unannounced(set(then["offers"]) - set(today["offers"]))

    assert not gone, "\n".join(["No longer true:", *gone])


def test_nothing_is_newly_required(then, today):
    offers = set(then["offers"])
    demands = {demand for demand, part_of in today["demands"].items() if part_of in offers}
    new = unannounced(demands - set(then["demands"]))

    assert not new, "\n".join(["New:", *new])


def test_the_changelog_names_each_deliberate_break():
    changelog = " ".join((ROOT / "CHANGELOG.md").read_text().split())

    assert [words for words in BREAKS if words not in changelog] == []
