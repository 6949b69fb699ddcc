import random

from tests.faults import faults


def pytest_generate_tests(metafunc):
    if "fault" in metafunc.fixturenames:
        count, seed, short = map(metafunc.config.getoption, ("faults", "seed", "short"))
        module = metafunc.module
        chosen = module.choose_faults(random.Random(seed), count=count, short=short, embedded=module.EMBEDDED)
        names = [f"{number}-{faults.name_of(fault)}" for number, fault in enumerate(chosen, 1)]
        metafunc.parametrize("fault", chosen, ids=names)
