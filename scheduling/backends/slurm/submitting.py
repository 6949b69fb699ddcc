"""Submitting one of the portal's own runs with sbatch.

A user's text goes only into files of the run's folder, quoted. None of it reaches sbatch.
"""

import os
import re
import time
from dataclasses import replace
from shlex import join, quote

from scheduling.backends import rank
from scheduling.backends.engine_limits import Claim
from scheduling.backends.environment import rank_environment
from scheduling.backends.protocol import Launch, LaunchPutOff, LaunchRefused

from .commands import CommandFailed, Commands
from .config import Config
from .reading.limits import SlurmLimits
from .reading.reservations import Reservations
from .run_files import RunFiles
from .sbatch_jobs.wrapper import NO_WRAPPER

START_ALLOWANCE_S = 15
_MASTER_VARIABLES = ("MASTER_ADDR", "PET_MASTER_ADDR")
# sbatch may have been heard all the same.
_NO_ANSWER = re.compile(
    r"timed out|Unable to contact|Zero Bytes|try again|temporarily|connection", re.IGNORECASE
)
_OVER_A_LIMIT = re.compile(r"(?:error: (\w+) .*)?Job violates accounting/QOS policy")

# After a notice every rank exits with 0, but the job's dependents must see a success only if it has finished.
_BATCH_SCRIPT = f"""\
#!/bin/sh
{NO_WRAPPER}
had_sigterm=no
trap had_sigterm=yes TERM
if [ ! -s nodes ]; then # Slurm has chosen them
    scontrol show hostnames "$SLURM_JOB_NODELIST" >nodes
    scontrol --oneliner show node "$(head -n 1 nodes)" | sed -n 's/.* NodeAddr=\\([^ ]*\\).*/\\1/p' >master
    [ -s master ] || head -n 1 nodes >master
fi
# It would override --whole, and Slurm 23.11 gives a gang of unequal ranks fewer CPUs than it says.
unset SLURM_CPUS_PER_GPU
srun --ntasks-per-node=1 --kill-on-bad-exit=1 --wait=0 --whole --cpu-bind=none sh task.sh || {{
    exit_code=$?
    # With no log, no rank began, as when the controller went down just now. That is not the job's failure.
    ls log-* >/dev/null 2>&1 ||
        echo "error=Slurm could not start it. $(grep error slurm.out | tail -n 1)" >result-0
    # When its node shuts down, srun has the ranks killed before they can say so.
    own=result-$(($(grep -nxF "$SLURMD_NODENAME" nodes | cut -d: -f1) - 1))
    [ $had_sigterm = no ] || [ -s "$own" ] ||
        printf '%s\\n' exit_code={rank.KILLED} "ended_at=$(date +%s)" done=no shut_down=yes \\
            "noticed=$([ -s order ] && echo yes)" >"$own"
    exit $exit_code
}}
said() {{ grep -Eqsx "$1" result-*; }}
if said done=yes || ! said noticed=yes; then
    exit 0
elif [ -e needs-done-file ] || said 'exit_code=[1-9].*|felt_signal=yes|saved=yes'; then
    exit {os.EX_TEMPFAIL}
fi
"""

# The output goes through a pipe, or `echo >/dev/stderr` would empty the log. On a full disk it is dropped.
_TASK_SCRIPT = """\
trap : TERM
gpuportal_rank=$(($(grep -nxF "$SLURMD_NODENAME" nodes | cut -d: -f1) - 1))
# Its script is gone if a controller that crashed has forgotten starting it.
[ -e "rank-$gpuportal_rank.sh" ] || [ -e "result-$gpuportal_rank" ] ||
    echo "error=Slurm started it a second time, as after a crash." >"result-$gpuportal_rank"
# Not in this folder, since some shared storage has no named pipes.
gpuportal_pipe=$(mktemp -u /tmp/gpuportal-XXXXXXXXXX)
mkfifo -m 600 "$gpuportal_pipe" || {
    echo "error=Nothing can be made in /tmp on $SLURMD_NODENAME." >"result-$gpuportal_rank"
    : >>"log-$gpuportal_rank"
    exit 126
}
{ trap '' TERM; rm "$gpuportal_pipe"; cat >>"log-$gpuportal_rank" || cat >/dev/null; } <"$gpuportal_pipe" &
gpuportal_logger=$!
# Once a rank has failed, srun sends SIGTERM to every process of the others. That is no shutdown.
{
    trap '[ ! -e failed ] || echo shut_down=no >"halted-$gpuportal_rank"; exit' TERM
    while kill -0 $$; do sleep 1 & wait; done
} >/dev/null 2>&1 &
sh "rank-$gpuportal_rank.sh" >"$gpuportal_pipe" 2>&1
exit_code=$?
kill -9 $! 2>/dev/null
[ $exit_code = 0 ] || touch failed
for _ in $(seq 100); do kill -0 $gpuportal_logger 2>/dev/null && sleep 0.02; done
exit $exit_code
"""


def job_name(run_key: str) -> str:
    return f"gpuportal-{run_key}"


def submit_held(launch: Launch, files: RunFiles, partition: str) -> None:
    """Nothing is submitted for a run that has been stopped, or has run."""
    sbatch = [
        *("sbatch", "--hold", "--no-requeue", "--output=slurm.out", "--ntasks-per-node=1"),
        f"--job-name={job_name(launch.run.key)}",
        f"--partition={partition}",
        *([f"--account={launch.account}"] if launch.account else []),
        f"--time={_time_limit(launch, files.commands, partition)}",
        *_hardware_options(launch),
        "batch.sh",
    ]
    contents = {
        "nodes": "" if launch.leeway else "".join(f"{each.node}\n" for each in launch.ranks),
        "batch.sh": _BATCH_SCRIPT,
        "task.sh": _TASK_SCRIPT,
        "rank.sh": rank.SCRIPT,
        **{f"rank-{number}.sh": _rank_script(launch, number, files) for number in range(len(launch.ranks))},
    }
    script = [
        "if [ -s order ] || [ -e log-0 ]; then exit; fi",
        ": >>order",
        *(f"printf %s {quote(text)} >new-$$ && mv new-$$ {name}" for name, text in contents.items()),
        join(sbatch),
    ]
    try:
        files.inside("\n".join(script), name="sbatch")
    except CommandFailed as failure:
        if _NO_ANSWER.search(str(failure)):
            raise
        if limit := _OVER_A_LIMIT.search(str(failure)):
            raise LaunchPutOff(limit[1] or "AccountingPolicy") from failure
        if "Invalid account" in str(failure):
            raise LaunchRefused(
                f"Slurm does not let {launch.run.unix_account} use the account {launch.account} in "
                f"{partition}. Ask an administrator to add them to it there."
            ) from failure
        raise LaunchRefused(str(failure)) from failure


def _time_limit(launch: Launch, commands: Commands, partition: str) -> str:
    """As long as Slurm would allow: by its partition, association and QOS, and its nodes' reservations."""
    shown = commands.text("scontrol", "--oneliner", "show", "partition", partition)
    limits = []
    if most := re.search(r" MaxTime=(?:(\d+)-)?(\d+):(\d+):", shown):
        days, hours, minutes = map(int, most.groups(default="0"))
        limits.append((days * 24 + hours) * 60 + minutes)
    enforced = SlurmLimits.read(commands, Config.read(commands), partition, user=launch.run.unix_account)
    if enforced and (longest := enforced.longest_minutes(Claim(launch.run.unix_account, launch.account, 0))):
        limits.append(longest)
    # With leeway its nodes are not known yet: see some_accounts/time_limits.py.
    now, nodes = int(time.time()), [] if launch.leeway else [each.node for each in launch.ranks]
    if reserved_at := Reservations.read(commands).next_start(nodes, after=now):
        limits.append(max(1, (reserved_at - now - START_ALLOWANCE_S) // 60))
    return str(min(limits, default="infinite"))


def _hardware_options(launch: Launch) -> list[str]:
    counts = [len(each.gpu_uuids) for each in launch.ranks]
    if not any(counts):
        [only] = launch.ranks
        return [
            "--nodes=1",
            *_node_options(launch),
            f"--cpus-per-task={only.cpus}",
            f"--mem={only.memory_mb}M",
        ]
    cpus = min(each.cpus // len(each.gpu_uuids) for each in launch.ranks)
    if not launch.asked_for_cpus:
        cpus -= cpus % 2  # Slurm rounds up to whole cores of two threads, and the last GPU could get none
    memory_mb = min(each.memory_mb // len(each.gpu_uuids) for each in launch.ranks)
    return [
        f"--nodes={len(counts)}",
        *_node_options(launch),
        f"--gpus-per-node={counts[0]}" if _is_even(launch) else f"--gpus={sum(counts)}",
        f"--cpus-per-gpu={max(1, cpus)}",
        f"--mem-per-gpu={max(1, memory_mb)}M",
    ]


def _node_options(launch: Launch) -> list[str]:
    if not launch.leeway:
        return [f"--nodelist={','.join(each.node for each in launch.ranks)}"]
    return [f"--exclude={','.join(excluded)}"] if (excluded := launch.leeway.excluded_nodes) else []


def _is_even(launch: Launch) -> bool:
    return len({len(each.gpu_uuids) for each in launch.ranks}) == 1


def _rank_script(launch: Launch, number: int, files: RunFiles) -> str:
    if not _is_even(launch):
        # Slurm divides the GPUs in its own way, so torchrun has to count them.
        launch = replace(launch, environment={"PET_NPROC_PER_NODE": "gpu", **launch.environment})
    first = launch.ranks[0]
    environment = rank_environment(launch, number, master_address=first.address or first.node)
    if first.gpu_uuids:
        environment.pop("CUDA_VISIBLE_DEVICES", None)  # Slurm's to set
    for name, value in environment.items():
        if not re.fullmatch(r"[A-Za-z_][A-Za-z0-9_]*", name) or "\0" in value:
            raise LaunchRefused(f"{name!r} cannot be set as an environment variable.")
    values = {name: quote(value) for name, value in environment.items()}
    if launch.leeway:
        values |= {name: '"$(cat master)"' for name in _MASTER_VARIABLES if name not in launch.environment}
    own = [f"{files.folder}/{name}" for name in (f"rank-{number}", "order", f"result-{number}")]
    return "\n".join(
        [
            # This file holds the job's secrets. The shell has it open, and reads on.
            f"rm -f rank-{number}.sh",
            *(f"export {name}={value}" for name, value in values.items()),
            join(
                [
                    "exec",
                    "/bin/sh",
                    "rank.sh",
                    *rank.command_arguments(launch.command),
                    launch.working_directory,
                    files.job_folder,
                    *own,
                ]
            ),
        ]
    )
