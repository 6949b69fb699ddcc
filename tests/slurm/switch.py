"""For the tests of failing open."""

import re
from contextlib import contextmanager

from tests.slurm.cluster import ALICE, BOB, running_slurm
from tests.waiting import wait_for

TIMER, LAST_CALL, MARK = (f"gpuportal-{kind}-governed" for kind in ("timer", "last-call", "handed-back"))


@contextmanager
def enforcing_slurm():
    with running_slurm(enforcing=True) as slurm:
        for account, user in (("chat", ALICE), ("vision", BOB)):
            slurm.run("sacctmgr", "--immediate", "add", "account", account)
            slurm.run("sacctmgr", "--immediate", "add", "user", user, f"Account={account}")
        wait_for(lambda: f"UserName={BOB}" in slurm.run("scontrol", "show", "assoc_mgr", "flags=assoc"))
        yield slurm


def reservations(slurm):
    return set(re.findall(r"ReservationName=(\S+)", slurm.run("scontrol", "show", "reservation")))


def bring_forward(slurm, name):
    slurm.run("scontrol", "update", f"ReservationName={name}", "StartTime=now")
