"""The job that competes. It writes down what happens to it, where the portal has no say and by its own clock.

Arguments: the folder of evidence, the job's name, and the seconds of work that it needs over all its runs.
WITNESS_NODE names its node, where GPUs are only numbered within one. Where the engine starts a run some steps
before this process, WITNESS_RUN_IS lists the variables that the run's processes, and only they, agree on.
Where those wait for a file to be written, WITNESS_BEGAN_WITH names it.
"""

import fcntl
import json
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

SAVING_S = 0.3

folder, job, work_s = Path(sys.argv[1]), sys.argv[2], float(sys.argv[3])
run, rank = int(os.environ["GPUPORTAL_RUN"]), int(os.environ["GPUPORTAL_NODE_RANK"])


def now():
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def born_at(process):
    """By the kernel's record, which a slow start of Python does not move."""
    ticks = (process / "stat").read_text().rpartition(")")[2].split()[19]
    return int(ticks) / os.sysconf("SC_CLK_TCK")


def births_in_this_run():
    yield born_at(Path("/proc/self"))
    if path := os.environ.get("WITNESS_BEGAN_WITH"):
        yield now() - (time.time() - Path(path).stat().st_mtime)
    names = os.environb.get(b"WITNESS_RUN_IS", b"").split()
    for process in Path("/proc").glob("[0-9]*") if names else ():
        with suppress(OSError):  # it has ended, or is another user's
            variables = dict(
                each.partition(b"=")[::2] for each in (process / "environ").read_bytes().split(b"\0")
            )
            if all(variables.get(name) == os.environb.get(name) for name in names):
                yield born_at(process)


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
    started_at = min(births_in_this_run())
    testify("start", at=started_at)
    for gpu in os.environ["CUDA_VISIBLE_DEVICES"].split(","):
        take(f"{os.environ.get('WITNESS_NODE', 'gpu')}-{gpu}")
    take(f"{job}-{rank}")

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
