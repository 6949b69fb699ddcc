"""Times what a submission does to record its code, with this repository as the project.

python -m benchmarks.code_recording
"""

import json
import os
import statistics

from gpuportal.client.code.recording import read_code
from tests.portal_process import ROOT

REPEATS = 5


def main() -> None:
    for snapshot in (False, True):
        times = []
        for _ in range(REPEATS):
            began = sum(os.times()[:4])  # git's time too
            body = read_code({"working_directory": str(ROOT)}, snapshot=snapshot, warn=print)
            times.append(sum(os.times()[:4]) - began)
        assert body
        sent = f"{len(body['files']):,} files of code, {len(json.dumps(body)) / 1024:,.0f} KiB sent"
        print(f"snapshot={snapshot}: {sent}, {1000 * statistics.median(times):.0f} ms of CPU")


if __name__ == "__main__":
    main()
