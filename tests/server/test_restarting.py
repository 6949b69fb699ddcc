from types import SimpleNamespace

import pytest

from gpuportal.server.children import Child
from gpuportal.server.restarting import STEADY_AFTER_S, Restarter
from tests.waiting import wait_for


@pytest.fixture
def clock():
    return SimpleNamespace(now=0)


def restarter_of(program, said, clock):
    return Restarter({"part": Child(["-S", "-c", program], {})}, said.append, lambda: clock.now)


def live_and_die(restarter, clock, lifetime_s=0):
    """Return how long the restarter then means to wait."""
    [part] = restarter.parts
    clock.now = part.start_at
    restarter.restart_dead_parts()
    part.process.wait()
    clock.now += lifetime_s
    restarter.restart_dead_parts()
    restarter.restart_dead_parts()
    assert part.process is None
    return part.start_at - clock.now


def test_a_part_that_keeps_dying_waits_longer_each_time_until_it_has_been_steady(clock):
    said = []
    restarter = restarter_of("raise SystemExit(3)", said, clock)

    assert [live_and_die(restarter, clock) for _ in range(7)] == [1, 2, 4, 8, 16, 30, 30]
    assert live_and_die(restarter, clock, lifetime_s=STEADY_AFTER_S) == 1
    assert said[0] == "The part exited with code 3. Starting it again in 1 s."


def test_a_part_that_will_not_stop_is_killed(clock, tmp_path):
    ready = tmp_path / "ready"
    program = f"import signal, time; signal.signal(15, signal.SIG_IGN); open('{ready}', 'w'); time.sleep(300)"
    restarter = restarter_of(program, [], clock)
    restarter.restart_dead_parts()
    wait_for(ready.exists)

    restarter.stop(timeout_s=0.1)

    assert restarter.parts[0].process.returncode == -9
