"""The sandbox's Slurm, as its administrator and its researchers use it."""

import os
import pwd
import random
import shutil
import socket
import subprocess
import tempfile
import time
from contextlib import ExitStack, contextmanager
from pathlib import Path

from tests.waiting import wait_for

SANDBOX = Path(__file__).with_name("sandbox")
DEPLOY = Path(__file__).parents[2] / "deploy" / "slurm"
PROGRAMS = ("slurmctld", "slurmd", "slurmdbd", "sbatch", "munged", "mariadbd")
PATH = "/usr/local/bin:/usr/bin:/bin:/usr/sbin"
HOW_TO_INSTALL = "apt-get install slurmctld slurmd slurm-client slurmdbd munge mariadb-server sudo"
# Unix accounts that every Debian machine has. Not nobody, to whom Slurm 26 gives no association.
ALICE, BOB, STRANGER = "daemon", "games", "bin"


class NoSlurm(Exception):
    pass


@contextmanager
def running_slurm(
    *, default_scheduling=False, enforcing=False, shared=False, requeueing=False, settings=(), login=""
):
    if missing := [program for program in PROGRAMS if not shutil.which(program, path=PATH)]:
        raise NoSlurm(f"{', '.join(missing)} not found. To install Slurm: {HOW_TO_INSTALL}")
    if os.geteuid() != 0:
        raise NoSlurm("The Slurm sandbox needs root.")
    with tempfile.TemporaryDirectory(prefix="gpuportal-test-") as scratch, _claimed_ports(100) as port:
        slurm = Slurm(Path(scratch))
        switches = {"DEFAULT_SCHEDULING": default_scheduling, "ENFORCING": enforcing, "SHARED": shared}
        switches["REQUEUEING"] = requeueing
        chosen = {name: "1" for name, is_on in switches.items() if is_on}
        chosen |= {"SETTINGS": "\n".join(settings), "LOGIN": login}
        slurm.control("up", str(port), JOBS_DIR=slurm.options["jobs_dir"], **chosen)
        try:
            yield slurm
        finally:
            slurm.control("down")


class Slurm:
    def __init__(self, scratch):
        scratch.chmod(0o755)
        self.folder, self.work = scratch / "slurm", scratch / "work"
        self.environment = {"SLURM_CONF": str(self.folder / "slurm.conf"), "PATH": PATH}
        self.options = {
            "partition": "governed",
            "slurm_conf": self.environment["SLURM_CONF"],
            "jobs_dir": f"{self.work}/{{user}}",
        }
        self._make_work_folder()

    def control(self, action, *arguments, **variables):
        command = [SANDBOX, action, self.folder, *arguments]
        subprocess.run(command, env={"PATH": PATH, **variables}, check=True, timeout=180)

    @property
    def release(self):
        """Such as (22, 5)."""
        return tuple(map(int, self.run("sinfo", "--version").split()[1].split(".")[:2]))

    def reset(self):
        """Back to two idle nodes and a governed partition."""
        self.control("start")
        self.run(DEPLOY / "gpuportal-slurm", "disarm", "governed")
        self.run(DEPLOY / "gpuportal-slurm", "take-back", "governed")
        self.run("scontrol", "update", "PartitionName=gpu", "Default=YES")
        self.run("scontrol", "update", "PartitionName=governed", "State=UP")
        if job_ids := set(self.run("squeue", "--all", "--noheader", "--format=%F").split()):
            self.run("scancel", "--quiet", *job_ids)
        wait_for(lambda: not self.run("squeue", "--all", "--noheader"))
        # Only now: Slurm 26 keeps a reservation for which a job waits.
        self.run("scontrol", "delete", "ReservationName=repair", check=False)
        self.run("scontrol", "update", "NodeName=n1,n2", "State=RESUME", check=False)
        wait_for(lambda: self.run("sinfo", "--noheader", "--partition=gpu", "--format=%t %D") == "idle 2")
        shutil.rmtree(self.work)
        self._make_work_folder()
        # Slurm counts whole seconds, and the last test's jobs must have started in an earlier one.
        time.sleep(1 - time.time() % 1)

    def start(self, *command, user="root", **variables):
        account = pwd.getpwnam(user)
        return subprocess.Popen(
            command,
            user=account.pw_uid,
            group=account.pw_gid,
            extra_groups=[],
            env=self.environment | {"HOME": str(self.work), "USER": user} | variables,
            cwd=self.work,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )

    def run(self, *command, check=True, **options):
        process = self.start(*command, **options)
        output, _ = process.communicate(timeout=60)
        assert process.returncode == 0 or not check, output
        return output.strip()

    def sbatch(
        self, script, *options, user=ALICE, partition="governed", interpreter="/bin/bash", **variables
    ):
        """Return the job's id."""
        path = self.work / f"script-{random.getrandbits(32)}.sh"
        path.write_text(f"#!{interpreter}\n{script}\n")
        return self.run(
            "sbatch", "--parsable", f"--partition={partition}", *options, path, user=user, **variables
        )

    def dependent(self, dependency, *options):
        return self.sbatch("true", f"--dependency={dependency}", *options)

    def states_once_it_has_looked(self, job_ids):
        """Its scheduler has then had its chance to start each of them."""
        self.wait_for_state(self.sbatch("sleep 1"), "COMPLETED")
        time.sleep(1)
        return {state for job_id in job_ids for state in self.field(job_id, "State").split()}

    def change_hook(self, text):
        hook = self.folder / "job_submit.lua"
        # Slurm reads it again only if it is newer by a second.
        later = max(hook.stat().st_mtime, time.time()) + 1
        hook.write_text(text)
        os.utime(hook, (later, later))

    def field(self, job_id, name):
        return self.run("squeue", "--noheader", "--states=all", f"--jobs={job_id}", f"--Format={name}:")

    def wait_for_state(self, job_id, state):
        wait_for(lambda: self.field(job_id, "State") == state)

    def output(self, job_id):
        path = self.work / f"slurm-{job_id}.out"
        return path.read_text() if path.exists() else ""

    def gpu_seconds_by_run(self):
        """What sacct says of every run that has ended, by the name that the portal knows it by."""
        options = ["--allusers", "--allocations", "--duplicates", "--noheader", "--parsable2"]
        rows = self.run("sacct", *options, "--format=JobIDRaw,Start,End,AllocTRES", SLURM_TIME_FORMAT="%s")
        found = {}
        for job_id, start, end, resources in (row.split("|") for row in rows.splitlines()):
            counts = dict(part.split("=") for part in resources.split(",") if part)
            if start.isdecimal() and end.isdecimal() and "gres/gpu" in counts:
                found[f"{job_id}@{start}"] = int(counts["gres/gpu"]) * (int(end) - int(start))
        return found

    def _make_work_folder(self):
        self.work.mkdir()
        self.work.chmod(0o1777)


@contextmanager
def _claimed_ports(count):
    """The first of so many in a row, below the ports that runs and outgoing connections are given.

    Slurm takes seconds to open them. So one more is held open, which keeps other sandboxes off the range.
    """
    while True:
        claim = random.SystemRandom().randrange(10_000, 20_000, count + 1)
        with ExitStack() as held:
            try:
                held.enter_context(socket.create_server(("127.0.0.1", claim)))
                for port in range(claim + 1, claim + 1 + count):
                    socket.create_server(("127.0.0.1", port)).close()
            except OSError:
                continue
            yield claim + 1
            return
