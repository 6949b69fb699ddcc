"""What the owner of jobs that were just submitted again may not expect."""

from collections.abc import Sequence

from scheduling.code_versions.wording import snapshot_warnings
from scheduling.models import Dependency, Job

from .progress import latest_tries
from .refs import Ref, naming


def retry_warnings(repeats: Sequence[Job], *, have_new_snapshots: bool = False) -> list[str]:
    of_code = [] if have_new_snapshots else snapshot_warnings(repeats)
    return [*of_code, *_children_gone_ahead([job for job in repeats if job.first_try_id])]


def _children_gone_ahead(tries: Sequence[Job]) -> list[str]:
    """Such as an evaluation with `after_any`, whose result then leaves out the new tries."""
    if not tries:
        return []
    parents = {job.ref for job in tries} | {Ref(job.first_try_or_own_id) for job in tries}
    children = {each.child for each in Dependency.objects.filter(naming(parents, prefix="parent_"))}
    ahead = latest_tries(children).filter(
        owner=tries[0].owner_id, state__in=[Job.State.RUNNING, Job.State.FINISHED]
    )
    if not (first := ahead.order_by("id").first()):
        return []
    others = f" and {count - 1:,} more" if (count := ahead.count()) > 1 else ""
    return [
        f"{first}{others} went ahead without what is now run again, and will not run again unasked. "
        "For a result that includes it, use “Submit again” on such a job's page."
    ]
