"""Recording the jobs that wait for an engine's own scheduling."""

from scheduling.backends.submissions import Intake
from scheduling.models import Cluster, OutsideJob

_REPORTED = ("key", "name", "owner", "account", "gpus", "tasks", "submitted_at", "reason")
_AT_ONCE = 500


def record_outside_queue(cluster: Cluster, intake: Intake | None) -> None:
    """Only what has changed is written, so that the pool can rest."""
    if not (intake and intake.engine_side):
        return
    reported = {
        report[: len(_REPORTED)]
        for report in intake.engine_side.waiting
        if not (cluster.is_governed and report.is_for_portal)
    }
    stored = {row[1:]: row[0] for row in cluster.outside_jobs.values_list("id", *_REPORTED)}
    gone = [stored[row] for row in stored.keys() - reported]
    for start in range(0, len(gone), _AT_ONCE):
        OutsideJob.objects.filter(pk__in=gone[start : start + _AT_ONCE]).delete()
    OutsideJob.objects.bulk_create(
        OutsideJob(cluster=cluster, **dict(zip(_REPORTED, row, strict=True)))
        for row in reported - stored.keys()
    )
