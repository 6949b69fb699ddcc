"""The connection check: everything that watching or governing a partition relies on."""

import os
import pwd
import re
from collections.abc import Iterator
from pathlib import Path

from scheduling.backends.protocol import BackendError, Finding, Severity

from .commands import CommandFailed, Commands
from .config import Config
from .reading.nodes import list_nodes, read_nodes
from .reading.records import read_queue
from .reading.reservations import Reservations

OK, WARNING, PROBLEM = Severity.OK, Severity.WARNING, Severity.PROBLEM
OLDEST_RELEASE = (22, 5)
SHORTEST_REQUEUE_WAIT_S = 5
LONG_REQUEUE_WAIT_S = 60


def check_connection(commands: Commands, partition: str, jobs_dir: str, *, governed: bool) -> list[Finding]:
    findings = []
    try:
        for finding in _findings(commands, partition, jobs_dir, governed=governed):
            findings.append(finding)
    except BackendError as error:
        findings.append(Finding(PROBLEM, str(error)))
    return findings


def require_conf(commands: Commands) -> None:
    """Given no file, Slurm's commands would look for a cluster in the DNS."""
    if not (Path(commands.conf).is_file() and os.access(commands.conf, os.R_OK)):
        raise BackendError(f"The portal cannot read a file at {commands.conf}.")


def _findings(commands: Commands, partition: str, jobs_dir: str, *, governed: bool) -> Iterator[Finding]:
    require_conf(commands)
    try:
        commands.text("scontrol", "ping")
    except CommandFailed as failure:
        raise BackendError(f"Slurm's controller does not answer. {failure}") from failure
    config = Config.read(commands)
    if config.release < OLDEST_RELEASE:
        raise BackendError(f"Slurm {config.version} is too old. The portal needs 22.05 or later.")
    if config.release[:2] == (23, 2) and not config.has_history:
        raise BackendError(
            "Slurm 23.02 cannot list its jobs without slurmdbd. Set that up, or upgrade Slurm."
        )
    yield Finding(OK, f"Slurm {config.version} answers.")

    nodes = read_nodes(commands, config, partition, list_nodes(commands, config, partition))
    read_queue(commands)
    gpus = [gpu for node in nodes for gpu in node.gpus]
    yield Finding(OK, f"The partition {partition} has {len(gpus)} GPUs on {len(nodes)} nodes.")
    if len(types := sorted({gpu.model for gpu in gpus})) > 1:
        yield Finding(WARNING, f"It mixes {', '.join(types)}, and a pool budgets all of its GPUs alike.")

    if config.mentions("PrivateData", "jobs") and (advice := promotion(commands, config, "Operator")):
        yield Finding(PROBLEM, f"PrivateData hides other people's jobs from {_portal_user()}. {advice}")
    yield _history(commands, config)
    if governed:
        yield from _unsupported(commands, config)
        yield from _cancelling_after_grace(commands, config, partition)
        yield from _privileges(commands, config)
        yield from _hook(commands, config, partition, jobs_dir)
        yield from _settings(commands, config, partition)
    else:
        yield from _idle_hook(commands, config, partition)


def _history(commands: Commands, config: Config) -> Finding:
    loss = f"work that ends while the portal is down for over {config.remembers_jobs_s} s is not recorded."
    if not config.has_history:
        return Finding(WARNING, f"Slurm runs without slurmdbd, so {loss}")
    if not config.mentions("AccountingStorageTRES", "gres/gpu"):
        return Finding(WARNING, f"Add gres/gpu to AccountingStorageTRES, or {loss}")
    commands.text("sacct", "--allusers", "--allocations", "--starttime=now-1", "--format=JobID")
    return Finding(OK, "sacct answers, so use can be reconciled after an outage.")


def _unsupported(commands: Commands, config: Config) -> Iterator[Finding]:
    own_version = commands.text("sinfo", "--version").split()[-1]
    if own_version.split(".")[:2] != config.version.split(".")[:2]:
        yield Finding(
            PROBLEM,
            f"The portal's machine has the commands of Slurm {own_version}, and the controller runs "
            f"{config.version}. Install the same release, or name its folder in bin_dir.",
        )
    if config.mentions("PreemptMode", "gang"):
        yield Finding(
            PROBLEM,
            "Take GANG and SUSPEND out of PreemptMode. A job that Slurm suspends keeps its GPUs, "
            "and would be charged while it cannot run.",
        )
    if "Federation:" in commands.text("scontrol", "show", "federation"):
        yield Finding(
            PROBLEM,
            "This cluster is in a federation, where a job can start on a sibling that the portal does not "
            "see. Take it out of the federation, or only watch it.",
        )


def _cancelling_after_grace(commands: Commands, config: Config, partition: str) -> Iterator[Finding]:
    """In these releases a GraceTime leaves a flag on the job, which only PreemptMode=REQUEUE clears."""
    if not (24, 5) <= config.release < (26, 5, 5):
        return
    why = f"Slurm {config.version} records every later run of a job that it has cancelled so as preempted."
    shown = commands.text("scontrol", "--oneliner", "show", "partition", partition)
    settings = dict(re.findall(r"(\w+)=(\S+)", shown))
    if config.mentions("PreemptType", "partition_prio"):
        if "CANCEL" in settings["PreemptMode"] and settings["GraceTime"] != "0":
            yield Finding(PROBLEM, f"Give {partition} PreemptMode=REQUEUE, or GraceTime=0. {why}")
    elif config.mentions("PreemptType", "qos"):
        allowed, denied = settings.get("AllowQos", "ALL").split(","), settings.get("DenyQos", "").split(",")
        query = ["sacctmgr", "--noheader", "--parsable2", "show", "qos", "format=Name,GraceTime,PreemptMode"]
        for name, grace, mode in (line.split("|") for line in commands.text(*query).splitlines()):
            cancels = "cancel" in mode or ("requeue" not in mode and config.mentions("PreemptMode", "cancel"))
            if cancels and grace != "00:00:00" and {"ALL", name} & set(allowed) and name not in denied:
                advice = f"Give the QOS {name} PreemptMode=REQUEUE or GraceTime=0, or deny it in {partition}."
                yield Finding(PROBLEM, f"{advice} {why}")


def _privileges(commands: Commands, config: Config) -> Iterator[Finding]:
    # An Operator can release and requeue, but cannot write the AdminComment that names a job's run.
    if advice := promotion(commands, config, "Administrator"):
        yield Finding(PROBLEM, f"{_portal_user()} may not start other people's jobs. {advice}")
    if os.geteuid() == 0:
        return
    advice = "Install the rule in deploy/slurm/sudoers."
    if _sudo_allows(commands, "--user=root", "env", "-i", "sh"):
        yield Finding(WARNING, f"{_portal_user()} may act as root with sudo, and need not. {advice}")
    elif not re.search(r"NOPASSWD:.*(/env\b|\bALL\b)", _sudo_allows(commands), re.DOTALL):
        yield Finding(PROBLEM, f"{_portal_user()} may not act as jobs' owners with sudo. {advice}")


def _sudo_allows(commands: Commands, *command: str) -> str:
    """The command if it is allowed or, given none, all of the portal's rules. It runs nothing."""
    try:
        return commands.text("sudo", "--non-interactive", "--list", *command)
    except BackendError:
        return ""


def _hook(commands: Commands, config: Config, partition: str, jobs_dir: str) -> Iterator[Finding]:
    if not config.mentions("JobSubmitPlugins", "lua"):
        yield Finding(PROBLEM, "Set JobSubmitPlugins=lua, and install deploy/slurm/job_submit.lua.")
        return
    answer = probe(commands, f"--partition={partition}")
    # sinfo marks the default with a star.
    is_default = "*" in commands.text("sinfo", "--noheader", f"--partition={partition}", "--format=%P")
    if not _governs(answer, partition):
        yield Finding(
            PROBLEM, f"job_submit.lua does not hold the jobs of {partition}. Add it to GOVERNED there."
        )
    elif "; trusted" not in answer:
        yield Finding(
            PROBLEM, f"Add {os.geteuid()}, the uid of {_portal_user()}, to PORTAL_UIDS in job_submit.lua."
        )
    elif _governs(probe(commands), partition) != is_default:
        yield Finding(PROBLEM, "Set DEFAULT_PARTITION in job_submit.lua to Slurm's default partition.")
    else:
        yield _holding(commands, partition)
        yield from _wrapper(answer, jobs_dir)
        yield from _gate(config, answer)


def _holding(commands: Commands, partition: str) -> Finding:
    if Reservations.read(commands).is_handed_back(partition):
        advice = f"To govern it, run: gpuportal-slurm take-back {partition}"
        return Finding(WARNING, f"{partition} is handed back to Slurm, so the hook holds no jobs. {advice}")
    return Finding(OK, f"The hook holds the jobs of {partition} for the portal.")


def _wrapper(answer: str, jobs_dir: str) -> Iterator[Finding]:
    loss = (
        "sbatch jobs get no notice file or checkpoint folder, and one that finishes in its grace runs again."
    )
    theirs = re.search(r" jobs_dir=(.*?)/?;", answer)
    if " no wrapper;" in answer:
        yield Finding(WARNING, f"Put deploy/slurm/batch_wrapper.sh beside job_submit.lua, or {loss}")
    elif not theirs:
        advice = "Install this version's job_submit.lua and batch_wrapper.sh from deploy/slurm"
        yield Finding(WARNING, f"{advice}, or {loss}")
    elif theirs[1] != jobs_dir.rstrip("/"):
        advice = f"Set JOBS_DIR in job_submit.lua to {jobs_dir}"
        yield Finding(WARNING, f"{advice}, or the portal cannot tell whether sbatch jobs have saved.")


def _gate(config: Config, answer: str) -> Iterator[Finding]:
    """The wrapper turns back a job that Slurm restarts by itself. Without it, the portal must be first."""
    if config.requeue_delay_s < SHORTEST_REQUEUE_WAIT_S and " gates restarts;" not in answer:
        advice = "Install this version's job_submit.lua and batch_wrapper.sh from deploy/slurm."
        yield Finding(PROBLEM, f"A requeued job can restart before the portal holds it. {advice}")


def _idle_hook(commands: Commands, config: Config, partition: str) -> Iterator[Finding]:
    if not config.mentions("JobSubmitPlugins", "lua") or Reservations.read(commands).is_handed_back(
        partition
    ):
        return
    if _governs(probe(commands, f"--partition={partition}"), partition):
        advice = f"Govern it, or run: gpuportal-slurm hand-back {partition}"
        yield Finding(
            WARNING, f"The hook holds the GPU jobs of {partition}, and nothing releases them. {advice}"
        )


def hook_governs(commands: Commands, partition: str) -> bool:
    return _governs(probe(commands, f"--partition={partition}"), partition)


def probe(commands: Commands, *options: str) -> str:
    """The hook answers this comment, and turns the job down."""
    try:
        return commands.text("sbatch", "--test-only", *options, "--comment=gpuportal-check", "--wrap=true")
    except CommandFailed as failure:
        return str(failure)


def _governs(answer: str, partition: str) -> bool:
    return f"gpuportal-check: governs {partition};" in answer


def _settings(commands: Commands, config: Config, partition: str) -> Iterator[Finding]:
    if not config.mentions("SelectType", "cons_tres"):
        yield Finding(PROBLEM, "Set SelectType=select/cons_tres, so that jobs can share a node's GPUs.")
    if not config.mentions("CliFilterPlugins", "lua"):
        yield Finding(WARNING, "Set CliFilterPlugins=lua and install cli_filter.lua, or --signal is ignored.")
    if config.values.get("JobFileAppend", "").lower() not in ("1", "yes"):
        yield Finding(WARNING, "Set JobFileAppend=1, or a preempted job's next run empties its output file.")
    if (wait_s := config.requeue_delay_s) > LONG_REQUEUE_WAIT_S:
        setting = (
            "requeue_delay" if config.mentions("SchedulerParameters", "requeue_delay=") else "cred_expire"
        )
        yield Finding(WARNING, f"A preempted job cannot restart for {wait_s} s. Lower {setting}.")
    limit = commands.text("sinfo", "--noheader", f"--partition={partition}", "--format=%l").split()
    if limit and limit[0] != "infinite":
        yield Finding(WARNING, f"The partition's MaxTime of {limit[0]} ends any run that lasts that long.")


def promotion(commands: Commands, config: Config, level: str) -> str:
    """How to give the portal's user that AdminLevel, or nothing if it has as much."""
    if os.geteuid() == 0 or config.mentions("SlurmUser", f"({os.geteuid()})"):
        return ""
    if not config.has_history:
        return "Without slurmdbd there is no AdminLevel, so the portal must run as SlurmUser."
    user = _portal_user()
    query = ["sacctmgr", "--noheader", "--parsable2", "show", "user", user, "format=AdminLevel"]
    present = commands.text(*query).strip()
    if present in (level, "Administrator"):
        return ""
    change = f"modify user {user} set" if present else f"add user {user} Account=root"
    return f"Run: sacctmgr {change} AdminLevel={level}"


def _portal_user() -> str:
    return pwd.getpwuid(os.geteuid()).pw_name
