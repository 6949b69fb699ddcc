"""Recording the work that the portal did not start."""

from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db.models import Q

from budgets.models import Revision
from scheduling.backends.protocol import OutsideReport
from scheduling.dispatcher.observing import ClusterReport
from scheduling.intake.started_outside import adopt_runs
from scheduling.models import Cluster, OutsideRun

from .outside_queue import record_outside_queue
from .unknown_runs import tell_of_unknown_runs

# If a cluster was silent for longer than this, work that has vanished is taken to have ended when last seen.
CONTINUOUS = timedelta(seconds=60)


def record_outside_work(
    cluster_report: ClusterReport, reports: Sequence[OutsideReport], now: datetime
) -> None:
    cluster, observation = cluster_report.cluster, cluster_report.observation
    record_outside_queue(cluster, observation.intake if observation else None)
    # An engine goes on reporting ended work for a while, the portal's own runs among it.
    dated = [report.key for report in reports if report.started_at]
    own = set(cluster.runs.filter(engine_run__in=dated).values_list("engine_run", flat=True))
    stored = list(cluster.outside_runs.filter(Q(ended_at=None) | Q(key__in=dated)))
    live = {run.key: run for run in stored if run.ended_at is None}
    ended = {run.key: run for run in stored if run.ended_at}

    new = []
    for report in reports:
        if run := live.pop(report.key, None) or ended.get(report.key):
            _set_end(run, report.ended_at, cluster)
            if run.ends_by != report.ends_by:
                OutsideRun.objects.filter(pk=run.pk).update(ends_by=report.ends_by)
        elif report.key not in own:
            new.append(report)
    last_seen = (
        cluster_report.since if cluster_report.since and now - cluster_report.since > CONTINUOUS else now
    )
    for vanished in live.values():
        _set_end(vanished, last_seen, cluster)

    tell_of_unknown_runs(cluster, new)
    Revision.note(cluster.pool_id, min((report.started_at or now for report in new), default=now))
    OutsideRun.objects.bulk_create(
        OutsideRun(
            cluster=cluster,
            key=report.key,
            name=report.name[:300],
            owner=report.owner[:300],
            account=report.account[:300],
            gpus=report.gpus,
            nodes=list(report.nodes),
            started_at=report.started_at or now,
            ended_at=report.ended_at,
            ends_by=report.ends_by,
            job_key=report.run_key.rpartition("-")[0][:60],
        )
        for report in adopt_runs(cluster, new, now)
    )


def _set_end(run: OutsideRun, ended_at: datetime | None, cluster: Cluster) -> None:
    ended_at = ended_at and max(ended_at, run.started_at)
    if run.ended_at != ended_at:
        Revision.note(cluster.pool_id, min(end for end in (run.ended_at, ended_at) if end))
        run.ended_at = ended_at
        run.save(update_fields=["ended_at"])
