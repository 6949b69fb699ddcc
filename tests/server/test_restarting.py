from types import SimpleNamespace

import pytest

from gpuportal.embedded.children import Child
from gpuportal.embedded.keeper import STEADY_AFTER_S, Keeper
from tests.waiting import wait_for


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


def keeper_of(program, said, clock):
    return Keeper({"part": Child(["-S", "-c", program], {})}, said.append, lambda: clock.now)


def live_and_die(keeper, clock, lifetime_s=0):
    """Return how long the keeper then means to wait."""
    [part] = keeper.parts
    clock.now = part.start_at
    keeper.tend()
    part.process.wait()
    clock.now += lifetime_s
    keeper.tend()
    keeper.tend()
    assert part.process is None
    return part.start_at - clock.now


def test_a_part_that_keeps_dying_waits_longer_each_time_until_it_has_been_steady(clock):
    said = []
    keeper = keeper_of("raise SystemExit(3)", said, clock)

    assert [live_and_die(keeper, clock) for _ in range(7)] == [1, 2, 4, 8, 16, 30, 30]
    assert live_and_die(keeper, clock, lifetime_s=STEADY_AFTER_S) == 1
    assert said[0] == "The part exited with code 3. Starting it again in 1 s."


def test_a_part_that_will_not_stop_is_killed(clock, tmp_path):
    ready = tmp_path / "ready"
    program = f"import signal, time; signal.signal(15, signal.SIG_IGN); open('{ready}', 'w'); time.sleep(300)"
    keeper = keeper_of(program, [], clock)
    keeper.tend()
    wait_for(ready.exists)

    keeper.stop(timeout_s=0.1)

    assert keeper.parts[0].process.returncode == -9
