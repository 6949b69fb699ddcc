"""Which parents a job waits for, in words. They are stored on the job, so they hold no running count."""

from collections.abc import Sequence

from scheduling.models import Job

from .progress import Progress

MOST_NAMED = 3
_ENDS: dict[str, str] = {
    Job.State.FAILED: "has failed",
    Job.State.CANCELLED: "was cancelled",
    Job.State.PREEMPTED: "was preempted for good",
}


def describe_wait(parents: Sequence[Progress]) -> str:
    """Such as "prepare (#12) and train (sweep #3)"."""
    names = [
        f"{each.subject}, which is on hold"
        if each.status == Job.State.HELD and not each.is_sweep
        else str(each.subject)
        for each in parents[:MOST_NAMED]
    ]
    if len(parents) > MOST_NAMED:
        names.append("others")
    return " and ".join(filter(None, [", ".join(names[:-1]), names[-1]]))


def describe_failure(parents: Sequence[Progress]) -> str:
    """Such as "prepare (#12) has failed". One that has failed itself is named before one that is stuck."""
    first = min(parents, key=lambda each: each.is_open)
    if first.is_open:
        return f"{first.subject} is stuck behind a job that did not finish"
    if first.is_sweep:
        return (
            f"{first.total - first.finished:,} of the {first.total:,} jobs of {first.subject} did not finish"
        )
    return f"{first.subject} {_ENDS[first.status]}"
