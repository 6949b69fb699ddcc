"""Times the `gpuportal` command beside a Python that does nothing, and one that loads the portal.

    python -m benchmarks.command_start

The command talks to the embedded portal, on loopback.
"""

import os
import statistics
import subprocess
import sys
import time

from tests.live_lab import LiveLab
from tests.portal_process import PortalProcess

REPEATS = 11
COMMANDS = {
    "python, doing nothing": ["-c", ""],
    "gpuportal --help": ["-m", "gpuportal", "--help"],
    "gpuportal jobs": ["-m", "gpuportal", "jobs"],
    "gpuportal manage check": ["-m", "gpuportal", "manage", "check"],
}
SWEEP = ["-m", "gpuportal", "run", "--sweep", "SEED=1..1000", "--", "sleep", "{SEED}"]


def milliseconds(arguments: list[str], environment: dict[str, str]) -> float:
    began = time.perf_counter()
    subprocess.run([sys.executable, *arguments], env=environment, check=True, capture_output=True)
    return 1000 * (time.perf_counter() - began)


def main() -> None:
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed command is compiled
    with PortalProcess() as portal:
        live = LiveLab(portal, "local", {"virtual_nodes": 1, "virtual_gpus": 2})
        live.submit("alice", gpus=1, slice="1h", command="sleep 600")
        environment = portal.environment | live.environment_of("alice")
        rounds = [[milliseconds(each, environment) for each in COMMANDS.values()] for _ in range(REPEATS)]
        medians = [statistics.median(times) for times in zip(*rounds, strict=True)]
        for name, median in zip(COMMANDS, medians, strict=True):
            print(f"{name:26}{median:7.0f} ms{median / medians[0]:7.1f} times")
        print(f"{'a sweep of 1,000 jobs':26}{milliseconds(SWEEP, environment):7.0f} ms")


if __name__ == "__main__":
    main()
