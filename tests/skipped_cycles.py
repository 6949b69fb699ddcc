"""In every test with a lab, a cycle that would be skipped runs in full instead, and must change nothing."""

import pytest

from scheduling.dispatcher import cycle, resting

HAD_WORK = "A skipped cycle had work to do. If the test wrote rows itself, use lab.full_cycle()."


class SkippedCycles:
    def __init__(self, monkeypatch):
        self.count = 0
        self._monkeypatch, self._run_cycle = monkeypatch, cycle._cycle
        self._would_skip = self._changed_nothing = False
        for name in ("_cycle", "go_on_resting", "end_rest", "rest"):
            monkeypatch.setattr(cycle, name, getattr(self, name))

    def skip_for_real(self):
        self._monkeypatch.setattr(cycle, "go_on_resting", resting.go_on_resting)

    def _cycle(self, pool_id, lease):
        self._would_skip = self._changed_nothing = False
        has_more_to_do = self._run_cycle(pool_id, lease)
        self.count += self._would_skip
        if self._would_skip and not self._changed_nothing:
            pytest.fail(HAD_WORK)
        return has_more_to_do

    def go_on_resting(self, *arguments):
        self._would_skip = resting.go_on_resting(*arguments)
        return False

    # The rest that is being checked stays as it was.

    def end_rest(self, pool_id):
        if not self._would_skip:
            resting.end_rest(pool_id)

    def rest(self, *arguments):
        self._changed_nothing = True
        if not self._would_skip:
            resting.rest(*arguments)
