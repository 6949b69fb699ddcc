"""Jobs that wait for Slurm's own scheduling. The portal lists them, but has no number for them."""

import re
from dataclasses import dataclass

from gpuportal.client import Portal
from gpuportal.client.connection import LARGEST_PAGE, Json


@dataclass(frozen=True)
class OutsideJobs:
    """All that one number means: an array may have several rows, and two clusters may use the number."""

    rows: list[Json]

    def __str__(self) -> str:
        return "\n".join(
            f"Slurm's job {row['job_id']} ({row['name']}) of {row['owner']} waits in {row['cluster']}, "
            f"where Slurm schedules it.\nSlurm's reason is {row['reason']}. {row['meaning']}".rstrip()
            for row in self.rows
        )


def find_outside_jobs(portal: Portal, number: str) -> OutsideJobs | None:
    found = portal.get("outside-jobs/", search=number.partition("_")[0], limit=LARGEST_PAGE)["results"]
    rows = [row for row in found if _includes(row["job_id"], number)]
    return OutsideJobs(rows) if rows else None


def _includes(listed: str, number: str) -> bool:
    """Slurm lists an array's waiting tasks as in 7_[1,4-20:2%5]: with a step, and how many run at a time."""
    (listed_job, _, tasks), (job, _, task) = listed.partition("_"), number.partition("_")
    ranges = re.findall(r"(\d+)(?:-(\d+))?(?::(\d+))?", tasks.partition("%")[0])
    return listed_job == job and (
        not task
        or any(
            int(task) in range(int(first), int(last or first) + 1, int(step or 1))
            for first, last, step in ranges
        )
    )
