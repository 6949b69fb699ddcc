import random

from tests.faults import faults


def pytest_generate_tests(metafunc):
    if "fault" in metafunc.fixturenames:
        count, seed = (metafunc.config.getoption(name) for name in ("faults", "seed"))
        chosen = faults.at_random(random.Random(seed), count) if count else faults.each_kind()
        if metafunc.config.getoption("short"):
            chosen = chosen[1::2] if metafunc.module.EMBEDDED else chosen[::2]
        names = [f"{number}-{faults.name_of(fault)}" for number, fault in enumerate(chosen, 1)]
        metafunc.parametrize("fault", chosen, ids=names)
