"""Bad hardware: marking it, draining its node, and replacing that node in a gang."""

import math
from collections.abc import Sequence
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q

from budgets.locking import lock_pool, routine_look_at
from budgets.models import Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from scheduling.jobs.ending.endings import blame_hardware
from scheduling.jobs.lifecycle import give_notice
from scheduling.jobs.replacements import keep_healthy_nodes, why_not_replaceable
from scheduling.models import Gpu, Job, Node, Run
from scheduling.monitoring.alerts import alert
from scheduling.services.runs import live_run_of

from .nodes import begin_drain, checked_reason, store_faults

# A fault is seen at the collector's next look, which can be after the run that it killed has ended.
DETECTION = timedelta(seconds=90)
ON_ITS_WAY = timedelta(seconds=30)
# The local backend and the collector both report this fault, so they share its wording.
LOST = "lost, and out of the driver's reach"


def report_fault(*, gpu: Gpu, faults: Sequence[str], at: datetime, other_index: int | None = None) -> None:
    """Record a GPU's faults, seen at `at`, and drain its node if that is allowed. Safe to repeat.

    The GPU is faulty from now until on-call says that it is repaired, whether or not its node is drained.
    `other_index` is what its engine may call it instead. Only a run that holds both is known to be hit.
    """
    with routine_look_at(gpu.node.cluster.pool_id) as pool:
        _record_fault(pool, gpu, faults, at, other_index)


def _record_fault(pool: Pool, gpu: Gpu, faults: Sequence[str], at: datetime, other_index: int | None) -> None:
    node = Node.objects.select_related("cluster").get(pk=gpu.node_id)
    known = node.faults.get(str(gpu.index), [])
    new = [fault for fault in faults if fault not in known]
    # A fault seen well before the last resume may be repaired, so only tell on-call. One seen just before it
    # cannot have reached on-call in time, so it still counts.
    if node.resumed_at and at < node.resumed_at - ON_ITS_WAY:
        if new:
            _tell_of_late_word(gpu, node, new, at, node.resumed_at)
        return
    if new:
        store_faults(node, node.faults | {str(gpu.index): [*known, *new]})
        what = node.describe_fault(gpu.index)
        audit.record("node.fault", node, actor=None, fault=what)
        alert(f"{what} {_drain_if_allowed(pool, node, what)}", link=node.get_absolute_url())
        wake_dispatcher(pool.pk)
    _make_good(gpu, node, node.describe_fault(gpu.index), at, other_index)


@transaction.atomic
def replace_node(*, actor: User, job: Job, node: Node, reason: str) -> Run:
    """Drain the node, and restart the gang on its other nodes and one more."""
    require(actor.is_operator, "Only on-call can replace a node.")
    wake_dispatcher(lock_pool(job.pool_id).pk)
    run, node, reason = live_run_of(job), Node.objects.get(pk=node.pk), checked_reason(reason)
    if node.pk not in run.node_ids:
        raise Refused(f"{job} is not running on {node}.", field="node")
    if refusal := why_not_replaceable(run):
        raise Refused(refusal)
    if not node.drained_at:
        begin_drain(node, reason, actor=actor)
    _restart_without(run, node, reason, actor=actor)
    return run


def _drain_if_allowed(pool: Pool, node: Node, what: str) -> str:
    """Drain the node unless faults have drained too many. Return a sentence on the result, for on-call."""
    if not node.cluster.is_governed:
        return f"The portal only watches {node.cluster}, so drain the node there."
    if node.drained_at:
        return "The node was already drained."
    nodes = Node.objects.filter(cluster__pool=pool)
    most = math.ceil(nodes.count() * pool.settings.auto_drain_percent / 100)
    if nodes.filter(drained_by=None).exclude(drained_at=None).count() < most:
        begin_drain(node, what, actor=None)
        return "The node is draining."
    closed = "the node" if node.is_closed_by_fault else "that GPU"
    return (
        f"No new run gets {closed}. It was not drained: "
        f"faults may drain {most} of the nodes of {pool} at a time."
    )


def _tell_of_late_word(
    gpu: Gpu, node: Node, faults: Sequence[str], at: datetime, resumed_at: datetime
) -> None:
    """Alert once of a fault seen before the node was resumed. Only on-call knows if it was repaired."""
    key = f"late-fault-{gpu.pk}-{resumed_at:%Y%m%d%H%M%S}"
    if not Notification.objects.filter(key=key).exists():
        what = f"GPU {gpu.index} of {node}: {'; '.join(faults)}. It was seen at {clock.format_in_full(at)}"
        text = f"{what}, before the node was resumed, so the GPU stays in service."
        audit.record("node.fault", node, actor=None, fault=text)
        alert(text, link=node.get_absolute_url(), key=key)


def _make_good(gpu: Gpu, node: Node, what: str, at: datetime, other_index: int | None) -> None:
    """Mark the runs that the fault hit. A failed one becomes lost, and a gang may restart elsewhere."""
    is_hit = Q(ended_at=None) | Q(outcome=Run.Outcome.FAILED, ended_at__gte=at - DETECTION)
    runs = Run.objects.filter(is_hit, holdings__gpu=gpu, started_at__lte=at, had_fault=False)
    if other_index is not None:
        runs = runs.filter(holdings__gpu__node=node, holdings__gpu__index=other_index)
    for run in runs:
        run.had_fault, run.failed_node = True, node.name
        run.error = run.error or what
        run.save(update_fields=["had_fault", "failed_node", "error"])
        if run.ended_at:
            blame_hardware(run, run.ended_at)
            _tell_owner(
                run, f"It was the hardware that failed {run.job}, which is now {run.job.state}. {what}"
            )
        # Restart a gang only if the node is drained, so that one false signal cannot stop every gang.
        elif node.drained_at and not (run.kill_at or why_not_replaceable(run)):
            _restart_without(run, node, what, actor=None)


def _restart_without(run: Run, node: Node, reason: str, *, actor: User | None) -> None:
    run.failed_node, run.error = node.name, f"Stopped to replace {node}. {reason}"
    give_notice(run, Run.Stop.REPLACEMENT, note=run.error, actor=actor)
    keep_healthy_nodes(run)
    audit.record("job.replace_node", run.job, actor=actor, node=node.name, reason=reason)
    _tell_owner(run, f"{run.job} is being restarted without {node}, and keeps its place. {reason}")


def _tell_owner(run: Run, text: str) -> None:
    tell([run.job.owner], Notification.Kind.JOB_CHANGED, text, link=run.job.get_absolute_url())
