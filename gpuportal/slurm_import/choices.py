"""What an administrator can choose about an import, on the page, in the API and in the terminal."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date

USUAL_CONF = "/etc/slurm/slurm.conf"


@dataclass(frozen=True, kw_only=True)
class Choices:
    """What is left empty stays as the portal has it."""

    slurm_conf: str = ""
    bin_dir: str = ""
    jobs_dir: str = ""
    partitions: Sequence[str] = ()
    # The Slurm account that is the lab, where other labs share the cluster.
    account: str = ""
    lab_name: str = ""
    # Of the first allocations.
    last_day: date | None = None
    govern: bool = False
    write_associations: bool = False

    @property
    def cluster_options(self) -> dict[str, object]:
        names = ("slurm_conf", "bin_dir", "jobs_dir", "write_associations")
        return {name: getattr(self, name) for name in names if getattr(self, name)}


HELP = {
    "slurm_conf": f"On the portal's machine. By default that of its Slurm clusters, or {USUAL_CONF}.",
    "bin_dir": "Where Slurm's commands are, unless in /usr/bin.",
    "jobs_dir": "The same as JOBS_DIR in job_submit.lua, if you changed that.",
    "partitions": "By default those already in the portal or, at first, all with GPUs that do not overlap.",
    "account": "Only this Slurm account and those below it, if other labs share the cluster.",
    "lab_name": "For the top of the tree. At first, Slurm's name for the cluster.",
    "last_day": "Of the first allocations. By default they last three months.",
    "govern": "Decide what runs there, and not only watch. Install the hooks first.",
    "write_associations": "Let the portal add its new projects and members to Slurm from now on.",
}
