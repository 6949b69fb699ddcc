"""Whether anything has happened in Slurm, from the controller's counters.

Whatever its format or partition, squeue has the controller send every job. sdiag's answer is a few lines.
"""

import re

from scheduling.backends.protocol import BackendError
from scheduling.backends.slurm.commands import Commands

# The controller counts no more kinds of request than this.
MOST_KINDS = 100
_JOBS = re.compile(r"^Jobs (?:submitted|started|completed|canceled|failed): +\d+", re.M)
_REQUESTS = re.compile(r"^\t(\S.*?) *\( *\d+\) (count:\d+ +ave_time:\d+ +total_time:\d+)", re.M)
# Any other kind is taken to change jobs, including those of a later release.
# The portal updates a reservation all the time (fail_open.py), and every look reads those anyway.
_ONLY_READS = re.compile(
    r"REQUEST_(\w+_INFO(_SINGLE)?|PING|CONTROL_STATUS|JOB_STATE|PRIORITY_FACTORS|UPDATE_RESERVATION)"
)


def read_activity(commands: Commands) -> frozenset[str] | None:
    """It differs after any request that may have changed a job, and any start. None if Slurm cannot tell."""
    try:
        text = commands.text("sdiag")
    except BackendError:
        return None
    jobs, requests = _JOBS.findall(text), _REQUESTS.findall(text.partition("statistics by user")[0])
    if not jobs or not 0 < len(requests) < MOST_KINDS:
        return None
    # With their microseconds, which do not come out the same again after the counters are reset.
    changes = [f"{kind} {counts}" for kind, counts in requests if not _ONLY_READS.fullmatch(kind)]
    return frozenset([*jobs, *changes])
