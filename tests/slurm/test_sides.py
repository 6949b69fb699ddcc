"""Which jobs are the portal's and which are Slurm's, in the scene that two releases recorded."""

from dataclasses import replace

import pytest

from scheduling.backends.slurm.reading.observing import Look
from scheduling.backends.slurm.some_accounts.sides import with_sides
from tests.slurm.test_schemas import RELEASES, Replay


@pytest.fixture(params=RELEASES)
def replay(request):
    return Replay(request.param)


def observed(replay, *accounts):
    look = Look(replay, "governed", [], None)
    return look.observation().intake, with_sides(look.observation(), look, "governed", accounts, []).intake


def test_with_all_accounts_governed_the_intake_is_as_it_was(replay):
    before, after = observed(replay)

    assert replace(after, engine_side=None) == before
    assert (after.engine_side.moves, after.engine_side.is_gate_stale) == ([], False)
    waiting = [each for each in before.submissions if not each.is_running]
    assert sum(each.tasks for each in after.engine_side.waiting) == len(waiting) > 0


def test_the_held_jobs_of_other_accounts_are_to_be_given_back(replay):
    before, after = observed(replay, "elsewhere")

    assert (after.submissions, after.unheld, after.engine_side.is_gate_stale) == ([], [], True)
    assert set(after.engine_side.leaving) == {each.id for each in before.submissions if not each.is_running}


def test_names_are_not_told_where_slurm_keeps_jobs_private(replay):
    assert all(each.name for each in observed(replay)[1].engine_side.waiting)

    replay.recorded["config"][0]["PrivateData"] = "jobs,usage"

    assert {each.name for each in observed(replay)[1].engine_side.waiting} == {""}
