"""A real Slurm that enforces its accounts. Half of the jobs come by plain sbatch, and sacct is a witness."""

import math
import shlex
import time
from contextlib import contextmanager, suppress
from datetime import datetime

from tests.faults import evidence
from tests.faults.engines.engine import Engine
from tests.live_lab import CallFailed
from tests.slurm.cluster import ALICE, BOB
from tests.slurm.switch import enforcing_slurm
from tests.waiting import wait_for

UNIX_AND_SLURM_ACCOUNTS = {"alice": (ALICE, "chat"), "bob": (BOB, "vision")}
GPUS_PER_NODE = 8
# A node that could not report a job's end tries again after 15 s, and a try takes up to 10.
NODE_RETRY_S = 25
ACCOUNTING_LAG_S = 60
# The controller saves up to 5 s late, counts in whole seconds, and takes a moment to write.
FORGETS_S = 7
# The portal finds an end that the controller forgot 30 s after its start, or 75 s if it forgot the run.
FORGOTTEN_END_S = 80


class SlurmEngine(Engine):
    backend = "slurm"
    gpus = 2 * GPUS_PER_NODE
    # The system's, since jobs run as other Unix users.
    python = (
        'WITNESS_NODE=$SLURMD_NODENAME WITNESS_RUN_IS="SLURM_CONF SLURM_JOB_ID SLURM_RESTART_COUNT" '
        "exec /usr/bin/python3"
    )

    def __init__(self, cleanup):
        self.slurm = slurm = cleanup.enter_context(enforcing_slurm())
        # Slurm 26 cannot start again without the state that it first saves minutes in, or when it stops.
        slurm.control("stop")
        slurm.reset()
        self.options, self.logs_folder = slurm.options, slurm.work
        self._on_their_way, self._controller_outages, self._crashes = {}, [], []
        self._submitted_at, self.forgotten = {}, set()
        self._crash_count = slurm.folder / "crashes"
        self._crash_count.write_text("0")

    def submit(self, lab, chance, username, **job):
        chance.choice([lab.submit, self._sbatch])(username, **job)

    def owners_on_their_way(self, lab):
        for name, (job_id, _) in list(self._on_their_way.items()):
            with_its_id = lab.get(f"jobs/?submission_id={job_id}")["results"]
            if name in self.forgotten or any(job["name"] == name for job in with_its_id):
                del self._on_their_way[name]
        return [username for _, username in self._on_their_way.values()]

    @contextmanager
    def outage(self, daemon):
        began = time.time()
        yield
        if daemon == "slurmctld":
            self._controller_outages.append((began, time.time()))

    @contextmanager
    def crash(self):
        """The controller is killed, and stays down meanwhile."""
        with self.outage("slurmctld"):
            self.slurm.control("kill")
            killed_at = time.time()
            try:
                yield
            finally:
                self._crash_count.write_text(str(len(self._crashes) + 1))
                self.slurm.control("start")
        self._crashes.append((killed_at - FORGETS_S, time.time()))
        remembered = self.slurm.run("squeue", "--noheader", "--states=all", "--format=%j").split()
        lately = {name for name, at in self._submitted_at.items() if at > killed_at - FORGETS_S}
        self.forgotten |= lately - set(remembered)

    def may_have_forgotten(self, moment):
        return self._is_in_crash(_wall_time(moment))

    def as_witnessed(self, job, runs, journal):
        if job["submission_id"]:
            # It counts Slurm's restarts, and knows nothing of the portal's runs. So they are paired by time.
            numbers = {}
            for number, ranks in evidence.runs_witnessed(journal, job["name"]).items():
                began = _wall_time(min(times["start"] for times in ranks)) + evidence.ROUNDING_S
                earlier = [run["number"] for run in runs if _seconds(run["started_at"]) <= began]
                numbers[max(earlier, default=None)] = number
            runs = [run | {"number": numbers.get(run["number"], 0)} for run in runs]
        return [run | self._allowances(run, job["gpus"]) for run in runs]

    def wrongs_in_own_record(self, runs, *, are_all):
        # After a crash, Slurm leaves the record of such a run open, or writes over it.
        unreliable = {run["engine_run"] for run in runs if run["in_crash"]}
        runs = [run for run in runs if not run["in_crash"]]
        charged = {run["engine_run"]: run["charged_gpu_seconds"] for run in runs if run["engine_run"]}
        refunded = {run["engine_run"] for run in runs if run["phase"] == "failed_to_start"}
        with suppress(AssertionError):  # those that are still missing are named below
            wait_for(
                lambda: charged.keys() <= self.slurm.gpu_seconds_by_run().keys() or time.sleep(1),
                ACCOUNTING_LAG_S,
            )
        recorded = self.slurm.gpu_seconds_by_run() | dict.fromkeys(refunded & charged.keys(), 0)
        others = {name for name in recorded.keys() - unreliable if not self._is_in_crash(_start_of(name))}
        for name in charged.keys() | (others if are_all else set()):
            if (ours := charged.get(name)) != (theirs := recorded.get(name)):
                yield f"For {name}, the portal has {ours} GPU-seconds, and sacct {theirs}"
        for run in runs:
            if not run["engine_run"] and run["phase"] != "failed_to_start":
                yield f"The portal does not know which of Slurm's jobs this was: {run}"

    def _is_in_crash(self, moment):
        return any(a <= moment <= b for a, b in self._crashes)

    def _allowances(self, run, gpus):
        started_at, ended_at = _seconds(run["started_at"]), _seconds(run["ended_at"])
        crashes = [(a, b) for a, b in self._crashes if started_at <= b and a <= ended_at]
        unheard = [ended_at - a for a, b in crashes if ended_at <= b + FORGOTTEN_END_S]
        return {"in_crash": bool(crashes), "unheard_s": max([self._unheard_s(run, gpus), *unheard])}

    def _unheard_s(self, run, gpus):
        """Slurm keeps a job's GPUs for it until the controller hears of its end, and accounts for them."""
        if not run["engine_run"]:
            return 0
        ended_at = _start_of(run["engine_run"]) + run["charged_gpu_seconds"] / gpus
        outages = self._controller_outages
        return max((ended_at - a for a, b in outages if a < ended_at <= b + NODE_RETRY_S), default=0)

    def _sbatch(self, username, *, name, gpus, command, **terms):
        user, account = UNIX_AND_SLURM_ACCOUNTS[username]
        nodes = math.ceil(gpus / GPUS_PER_NODE)
        task = f"export GPUPORTAL_NODE_RANK=$SLURM_NODEID; {command}"
        # A script's own srun fails if the controller has just gone. No outage begins while a gang starts.
        script = f"srun sh -c {shlex.quote(task)}" if nodes > 1 else task
        # A controller that has forgotten a run gives the next one the same number.
        script = f"export GPUPORTAL_RUN=$((GPUPORTAL_RUN + 100 * $(cat {self._crash_count}))); {script}"
        sbatch = self.slurm.start(
            *("sbatch", "--parsable", "--partition=governed", f"--account={account}", f"--job-name={name}"),
            *(f"--nodes={nodes}", f"--gpus-per-node={gpus // nodes}", "--ntasks-per-node=1"),
            f"--comment=slice={terms['slice']} grace={terms['grace']}",
            "--output=/dev/null",  # Slurm writes this itself, and a full disk would fail the job's own print
            f"--wrap={script}",
            user=user,
        )
        said, _ = sbatch.communicate()
        if sbatch.returncode:
            raise CallFailed(said)
        self._on_their_way[name], self._submitted_at[name] = (said.split()[-1], username), time.time()


def _start_of(run_name):
    return int(run_name.partition("@")[2])


def _seconds(text):
    return datetime.fromisoformat(text).timestamp()


def _wall_time(moment):
    """Of a moment in the journal. No clock is stepped on Slurm."""
    return moment + time.time() - time.clock_gettime(time.CLOCK_BOOTTIME)
