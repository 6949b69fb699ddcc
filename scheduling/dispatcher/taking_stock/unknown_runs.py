"""Runs that the portal started and that its database lacks, as after a restore. They are outside work."""

from collections.abc import Sequence

from gpuportal.core.lib.amounts import format_gpus
from gpuportal.core.models import Notification
from gpuportal.core.services.notifications import tell
from scheduling.backends.protocol import OutsideReport
from scheduling.jobs.lifecycle import change_state
from scheduling.models import Cluster, Job, Run
from scheduling.monitoring.alerts import alert


def tell_of_unknown_runs(cluster: Cluster, newly_seen: Sequence[OutsideReport]) -> None:
    by_key = {report.run_key: report for report in newly_seen if report.run_key and not report.ended_at}
    known = Run.objects.filter(key__in=by_key).values_list("key", flat=True)
    for key in sorted(by_key.keys() - set(known)):
        work = by_key[key]
        node = work.nodes[0] if work.nodes else "no known node"
        text = (
            f"{cluster} has a run that the database does not know, as after a restore: {work.name} of "
            f"{work.owner}, with {format_gpus(work.gpus)} on {node}. "
            "It counts as outside work until it ends, and the portal does not stop it."
        )
        alert(text, link=cluster.get_absolute_url(), key=f"unknown-run-{key}"[:100])
        _hold_its_job(key, work)


def _hold_its_job(run_key: str, work: OutsideReport) -> None:
    """Hold the unknown run's job. A second run would repeat its work, in the same checkpoint folder."""
    if job := Job.objects.filter(key=run_key.rpartition("-")[0], state=Job.State.WAITING).first():
        note = (
            f"It is already running, as {work.name}, which the portal has no record of. "
            "When that has ended, release it to go on, or cancel it if it has finished."
        )
        change_state(job, Job.State.HELD, note=note)
        text = f"{job} is on hold. {note}"
        tell([job.owner], Notification.Kind.JOB_AT_RISK, text, link=job.get_absolute_url())
