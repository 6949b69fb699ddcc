"""The files of a run, on a file system that the nodes share. They are only ever touched as their owner.

So a path or a link that an owner controls gives the portal nothing that the owner could not read or write.
"""

import pwd
import secrets
from collections.abc import Sequence
from dataclasses import dataclass
from shlex import join, quote

from scheduling.backends.folders import IS_MINE
from scheduling.backends.log_text import as_chunk
from scheduling.backends.protocol import LogChunk, RunRef
from scheduling.backends.rank import RankResult

from .commands import TIMEOUT_S, Commands

RESULTS_S = 8
# Each node's result, rank 0 first, and the last thing that Slurm itself printed.
Results = tuple[dict[str, RankResult | None], str]


def job_folder(jobs_dir: str, run: RunRef) -> str:
    # The wrapper must find it by itself, even for a run that the portal did not start.
    name = f"slurm-{run.submission_id}" if run.submission_id else run.job_key
    return f"{jobs_dir.replace('{user}', run.unix_account).rstrip('/')}/{name}"


@dataclass(frozen=True)
class RunFiles:
    commands: Commands
    jobs_dir: str
    owner: pwd.struct_passwd
    run: RunRef
    # For a job that was submitted with sbatch: how often Slurm had restarted it before this run.
    restarts: int = 0

    @property
    def job_folder(self) -> str:
        folder = job_folder(self.jobs_dir, self.run)
        return self.owner.pw_dir + folder.removeprefix("~") if folder.startswith("~/") else folder

    @property
    def folder(self) -> str:
        return f"{self.job_folder}/runs/{self.restarts + 1 if self.run.submission_id else self.run.key}"

    def inside(self, script: str, *, name: str, timeout_s: int = TIMEOUT_S) -> str:
        """Run a script in the run's folder, which is made if need be."""
        folder = quote(self.folder)
        # Only the folders are private: sbatch passes the umask on to the job.
        enter = f"set -e\numask 022\n(umask 077 && mkdir -p {folder})\ncd {folder}\n"
        printed = self.commands.shell_as(self.owner, enter + script, name=name, timeout_s=timeout_s)
        return printed.decode(errors="replace")

    def leave_saved_url(self, url: str) -> None:
        """For the wrapper. Whatever is written on a job in Slurm, everyone can read."""
        script = f'{IS_MINE}is_mine "$PWD"; umask 077; printf %s {quote(url)} >saved-url'
        self.inside(script, name="Writing the address for saves", timeout_s=RESULTS_S)

    def has_begun(self) -> bool:
        script = f"[ ! -e {quote(self.folder)}/log-0 ] || echo yes"
        return bool(
            self.commands.shell_as(self.owner, script, name="Looking for the log", timeout_s=RESULTS_S)
        )

    def close(self) -> None:
        """Remove the variables of ranks that never started, and end any rank that Slurm has lost track of."""
        script = f"""
            cd {quote(self.folder)} || exit 0
            rm -f rank-*.sh new-*
            [ -s order ] || echo 0 0 1<>order
        """
        self.commands.shell_as(self.owner, script, name="Closing the run's folder", timeout_s=RESULTS_S)

    def order_stop(self, order: str, *, needs_done_file: bool) -> None:
        """In place, since a node that has the file cached over NFS would not see a new one at once."""
        kill_at = order.split()[0]
        script = f"""
            {"touch needs-done-file" if needs_done_file else ""}
            : >>order
            read -r earlier _ <order || earlier=
            [ "$earlier" ] && [ "$earlier" -le {kill_at} ] || printf %s {quote(order)} 1<>order
        """
        self.inside(script, name="Writing the notice")

    def read_log(self, rank: int, start: int | None, limit: int) -> LogChunk:
        path = self.run.log_path if self.run.submission_id else f"{self.folder}/log-{rank}"
        script = f"""
            log={quote(path)}
            [ -f "$log" ] || {{ echo 0; exit; }}
            size=$(wc -c <"$log") || exit
            start={f"$((size - {limit}))" if start is None else start}
            [ "$start" -le "$size" ] || start=$size
            [ "$start" -ge 0 ] || start=0
            echo "$start"
            tail -c "+$((start + 1))" "$log" | head -c {limit}
        """
        offset, _, output = self.commands.shell_as(self.owner, script, name="Reading the log").partition(
            b"\n"
        )
        return as_chunk(output, offset=int(offset), asked_start=start)


def read_results(of_one_owner: Sequence[RunFiles]) -> dict[str, Results]:
    """By run, in one call."""
    after_rank, after_run = secrets.token_hex(8), secrets.token_hex(8)
    script = f"""
        for folder in {join(files.folder for files in of_one_owner)}; do
            rank=0
            for node in $(head -c 1000000 "$folder/nodes"); do
                echo "$node"; head -qc 1000 "$folder/result-$rank" "$folder/halted-$rank"
                [ ! -e "$folder/result-$rank-full" ] || echo "error=The disk of the job's folder is full."
                echo {after_rank}; rank=$((rank + 1))
            done
            tail -c 2000 "$folder/slurm.out"; echo {after_run}
        done
    """
    first = of_one_owner[0]
    printed = first.commands.shell_as(first.owner, script, name="Reading the results", timeout_s=RESULTS_S)
    results = {}
    for files, text in zip(
        of_one_owner, printed.decode(errors="replace").split(f"{after_run}\n"), strict=False
    ):
        *ranks, last_words = text.split(f"{after_rank}\n")
        parts = (rank.partition("\n") for rank in ranks)
        results[files.run.key] = (
            {node: RankResult.parse(result) for node, _, result in parts},
            last_words.strip(),
        )
    return results
