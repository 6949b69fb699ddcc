"""The usual cast, with accounts in a Slurm that enforces them."""

import secrets

from scheduling.explanations.waiting import waits_of
from tests.slurm.cluster import ALICE, BOB, running_slurm
from tests.slurm.conftest import SlurmLab
from tests.waiting import wait_for

UNTIL_GO = "until [ -e go ]; do sleep 0.1; done"


def enforcing_slurm():
    with running_slurm(enforcing=True, shared=True) as slurm:
        slurm.run("sacctmgr", "-i", "add", "account", "chat,vision")
        slurm.run("sacctmgr", "-i", "add", "user", ALICE, "Account=chat,vision", "DefaultAccount=vision")
        slurm.run("sacctmgr", "-i", "add", "user", BOB, "Account=vision")
        wait_for(lambda: f"UserName={BOB}" in slurm.run("scontrol", "show", "assoc_mgr", "flags=assoc"))
        yield slurm


def enforcing_lab(db, slurm, settings):
    settings.INSTALL_ID = secrets.token_hex(4)
    yield SlurmLab(slurm)
    limit(slurm, "account", "chat", "GrpTRES=gres/gpu=-1,cpu=-1", "MaxWall=-1", "MaxSubmitJobs=-1")
    limit(slurm, "qos", "normal", "MaxTRESPU=gres/gpu=-1")


def limit(slurm, kind, name, *settings):
    slurm.run("sacctmgr", "-i", "modify", kind, name, "set", *settings, check=False)


def why(job):
    job.refresh_from_db()
    return waits_of([job])[job.pk].sentence if job.is_queued else ""


def until_running(lab, job):
    lab.until(lambda: job.runs.live().filter(launched=True))
