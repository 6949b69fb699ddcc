"""The job that competes. It writes down what happens to it, where the portal has no say and by its own clock.

Arguments: the folder of evidence, the job's name, and the seconds of work that it needs over all its runs.
"""

import fcntl
import json
import os
import signal
import sys
import time
from pathlib import Path

SAVING_S = 0.3

folder, job, work_s = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
run, rank = int(os.environ["GPUPORTAL_RUN"]), int(os.environ["GPUPORTAL_NODE_RANK"])


def now():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def born_at():
    """By the kernel's record, which a slow start of Python does not move."""
    ticks = Path("/proc/self/stat").read_text().rpartition(")")[2].split()[19]
    return int(ticks) / os.sysconf("SC_CLK_TCK")


def testify(what, **details):
    with (folder / "journal").open("a") as journal:
        journal.write(
            json.dumps({"what": what, "job": job, "run": run, "rank": rank, "at": now()} | details) + "\n"
        )


def take(name):
    """The kernel holds the lock until this process ends, however it does."""
    try:
        fcntl.flock(os.open(folder / f"{name}.lock", os.O_CREAT), fcntl.LOCK_EX | fcntl.LOCK_NB)
    except BlockingIOError:
        testify("clash", over=name)


def main():
    signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
    started_at = born_at()
    testify("start", at=started_at)
    for name in [*os.environ["CUDA_VISIBLE_DEVICES"].split(","), f"{job}-{rank}"]:
        take(name)

    checkpoint = folder / f"{job}-{rank}.saved"
    done_s = float(checkpoint.read_text()) if checkpoint.exists() else 0
    noticed = None
    while not noticed and done_s + now() - started_at < work_s:
        print(f"{now():.1f}".ljust(1000, "."), flush=True)
        noticed = signal.sigtimedwait([signal.SIGTERM], 0.2)
    if noticed:
        testify("notice")
        time.sleep(SAVING_S)
    else:
        # As any job must, in case its notice comes while it exits.
        Path(os.environ["GPUPORTAL_DONE_FILE"]).touch()
    checkpoint.write_text(str(done_s + now() - started_at))
    testify("end")


if __name__ == "__main__":
    main()
