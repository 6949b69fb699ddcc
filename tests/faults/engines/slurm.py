"""A real Slurm that enforces its accounts. Half of the jobs come by plain sbatch, and sacct is a witness."""

import math
import shlex
import time
from contextlib import contextmanager, suppress

from tests.faults.engines.engine import Engine
from tests.live_lab import CallFailed
from tests.slurm.cluster import ALICE, BOB, running_slurm
from tests.waiting import wait_for

UNIX_AND_SLURM_ACCOUNTS = {"alice": (ALICE, "chat"), "bob": (BOB, "vision")}
GPUS_PER_NODE = 8
# A node that could not report a job's end tries again after 15 s, and a try takes up to 10.
NODE_RETRY_S = 25
ACCOUNTING_LAG_S = 60
# For the controller to write its state, and for what follows a line of its log without one of its own.
SAVING_S = 1


class SlurmEngine(Engine):
    backend = "slurm"
    gpus = 2 * GPUS_PER_NODE
    # The system's, since jobs run as other Unix users.
    python = (
        'WITNESS_NODE=$SLURMD_NODENAME WITNESS_RUN_IS="SLURM_CONF SLURM_JOB_ID SLURM_RESTART_COUNT" '
        "exec /usr/bin/python3"
    )

    def __init__(self, cleanup):
        self.slurm = slurm = cleanup.enter_context(running_slurm(enforcing=True))
        self.options, self.logs_folder = slurm.options, slurm.work
        self._owners_by_id, self._controller_outages = {}, []
        for user, account in UNIX_AND_SLURM_ACCOUNTS.values():
            slurm.run("sacctmgr", "-i", "add", "account", account)
            slurm.run("sacctmgr", "-i", "add", "user", user, f"Account={account}")
        wait_for(lambda: f"UserName={BOB}" in slurm.run("scontrol", "show", "assoc_mgr", "flags=assoc"))

    def submit(self, lab, chance, username, **job):
        chance.choice([lab.submit, self._sbatch])(username, **job)

    def owners_on_their_way(self, lab):
        for job_id in list(self._owners_by_id):
            if lab.get(f"jobs/?submission_id={job_id}")["results"]:
                del self._owners_by_id[job_id]
        return list(self._owners_by_id.values())

    @contextmanager
    def outage(self, daemon):
        began = time.time()
        yield
        if daemon == "slurmctld":
            self._controller_outages.append((began, time.time()))

    def freeze_controller_if_saved(self):
        """Return whether it is now frozen, with all that it has done on its disk."""
        if self._controller_has_saved():
            self.slurm.control("freeze")
            if self._controller_has_saved():
                return True
            self.slurm.control("thaw")
        return False

    def as_witnessed(self, job, runs):
        if job["submission_id"]:
            # It counts Slurm's restarts, and knows nothing of a start that failed.
            numbers = iter(range(1, len(runs) + 1))
            runs = [
                run | {"number": 0 if run["phase"] == "failed_to_start" else next(numbers)} for run in runs
            ]
        return [run | {"unheard_s": self._unheard_s(run, job["gpus"])} for run in runs]

    def wrongs_in_own_record(self, runs, *, are_all):
        charged = {run["engine_run"]: run["charged_gpu_seconds"] for run in runs if run["engine_run"]}
        refunded = {run["engine_run"] for run in runs if run["phase"] == "failed_to_start"}
        with suppress(AssertionError):  # those that are still missing are named below
            wait_for(
                lambda: charged.keys() <= self.slurm.gpu_seconds_by_run().keys() or time.sleep(1),
                ACCOUNTING_LAG_S,
            )
        recorded = self.slurm.gpu_seconds_by_run() | dict.fromkeys(refunded & charged.keys(), 0)
        for name in charged.keys() | (recorded.keys() if are_all else set()):
            if (ours := charged.get(name)) != (theirs := recorded.get(name)):
                yield f"For {name}, the portal has {ours} GPU-seconds, and sacct {theirs}"
        for run in runs:
            if not run["engine_run"] and run["phase"] != "failed_to_start":
                yield f"The portal does not know which of Slurm's jobs this was: {run}"

    def _controller_has_saved(self):
        log, state = (self.slurm.folder / name for name in ("log/slurmctld.log", "state/job_state"))
        with suppress(FileNotFoundError):  # it is being replaced
            return state.stat().st_mtime > log.stat().st_mtime + SAVING_S
        return False

    def _unheard_s(self, run, gpus):
        """Slurm keeps a job's GPUs for it until the controller hears of its end, and accounts for them."""
        if not run["engine_run"]:
            return 0
        ended_at = int(run["engine_run"].partition("@")[2]) + run["charged_gpu_seconds"] / gpus
        outages = self._controller_outages
        return max((ended_at - a for a, b in outages if a < ended_at <= b + NODE_RETRY_S), default=0)

    def _sbatch(self, username, *, name, gpus, command, **terms):
        user, account = UNIX_AND_SLURM_ACCOUNTS[username]
        nodes = math.ceil(gpus / GPUS_PER_NODE)
        task = f"export GPUPORTAL_NODE_RANK=$SLURM_NODEID; {command}"
        # A script's own srun fails if the controller has just gone. No outage begins while a gang starts.
        script = f"srun sh -c {shlex.quote(task)}" if nodes > 1 else task
        sbatch = self.slurm.start(
            *("sbatch", "--parsable", "--partition=governed", f"--account={account}", f"--job-name={name}"),
            *(f"--nodes={nodes}", f"--gpus-per-node={gpus // nodes}", "--ntasks-per-node=1"),
            f"--comment=slice={terms['slice']} grace={terms['grace']}",
            f"--wrap={script}",
            user=user,
        )
        said, _ = sbatch.communicate()
        if sbatch.returncode:
            raise CallFailed(said)
        self._owners_by_id[said.split()[-1]] = username
