"""For the tests of failing open."""

import re
import time
from contextlib import contextmanager

from gpuportal.core.models import Notification
from scheduling.models import Cluster
from tests.slurm.cluster import ALICE, BOB, running_slurm
from tests.waiting import wait_for

KINDS = ("trial", "timer", "last-call", "handed-back")
TRIAL, TIMER, LAST_CALL, MARK = (f"gpuportal-{kind}-governed" for kind in KINDS)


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


def renew(lab):
    Cluster.objects.update(fail_open_checked_at=None)
    lab.dispatch()
    return Cluster.objects.get()


def end_trial(slurm, name):
    wait_for(lambda: name not in reservations(slurm) or time.sleep(0.2))


def arm(lab, slurm):
    renew(lab)
    end_trial(slurm, TRIAL)
    assert renew(lab).fail_open == "armed"


def alerts(lab):
    return list(Notification.objects.filter(recipient=lab.on_call).values_list("text", flat=True))
