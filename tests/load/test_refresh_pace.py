import pytest

from gpuportal.core.web import refresh_pace
from gpuportal.core.web.refresh_pace import (
    HEADER,
    LONGEST_WAIT_S,
    PART_OF_A_CORE,
    WATCHING_S,
    Watchers,
    wait_s,
)

REFRESH = {"HX-Request": "true"}


def test_a_crowds_refreshes_add_up_to_their_part_of_a_core():
    assert 150 * 0.02 / wait_s(cost_s=0.02, watchers=150) == pytest.approx(PART_OF_A_CORE)
    assert wait_s(cost_s=5, watchers=150) == LONGEST_WAIT_S
    assert wait_s(cost_s=5, watchers=20) == 0


def test_a_watcher_counts_once_and_is_forgotten():
    watchers = Watchers()
    assert [watchers.count_with(name, 0) for name in ("alice", "bob", "alice")] == [1, 2, 2]
    assert watchers.count_with("alice", WATCHING_S) == 2
    assert watchers.count_with("sam", WATCHING_S + 1) == 2


def test_only_a_refresh_in_a_crowd_is_told_to_wait(lab, browse, monkeypatch):
    monkeypatch.setattr(refresh_pace, "FEW_WATCHERS", 1)
    assert HEADER not in browse(lab.alice).get("/jobs/", headers=REFRESH)
    assert 0 <= float(browse(lab.bob).get("/jobs/", headers=REFRESH)[HEADER]) <= LONGEST_WAIT_S
    assert HEADER not in browse(lab.bob).get("/jobs/")
