"""A what-if colours a change only if it is more than chance."""

import pytest

from metrics.models import WhatIf
from metrics.what_if import replays
from metrics.what_if.replays import start_what_if


@pytest.fixture
def crowded(lab):
    """For six hours, two projects have each had a job that wants the whole pool."""
    for account in (lab.language, lab.chat, lab.vision):
        lab.fund(account, 2)
    lab.submit(lab.alice, gpus=16, slice="4h")
    lab.submit(lab.bob, gpus=16, slice="4h")
    lab.sleep("6h")
    return lab


def simulated(lab, gpus):
    asked = lab.ask(lab.bob, lab.vision, hours=gpus * 720)
    pk = start_what_if(actor=lab.director, request=asked).pk
    replays.simulate(pk)
    return WhatIf.objects.get(pk=pk)


def test_a_change_that_turns_on_who_came_first_is_not_coloured(crowded):
    """A sliver of weight breaks the tie between the two, and so does a second's head start."""
    done = simulated(crowded, 0.01)

    assert not any(each.hours_differ or each.waits_differ for each in replays.effects(done))


def test_a_change_that_every_replay_shows_is_coloured(crowded, browse):
    crowded.sleep("1d")
    done = simulated(crowded, 10)

    assert [(each.gained > 0, each.hours_differ) for each in replays.effects(done)] == [
        (False, True),
        (False, True),
        (True, True),
    ]
    page = browse(crowded.director).get(f"/what-ifs/{done.pk}/").text
    assert (page.count("number gain"), page.count("number loss")) == (2, 4)


def test_a_result_from_a_single_replay_is_not_coloured(crowded, browse):
    done = simulated(crowded, 10)
    WhatIf.objects.update(result=[[crowded.vision.pk, 1, 3600, 7200, 600, 60]])

    page = browse(crowded.director).get(f"/what-ifs/{done.pk}/").text

    assert ("number gain" in page, page.count("<small>unclear")) == (False, 2)
