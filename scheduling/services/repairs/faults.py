"""Bad hardware: draining its node, and replacing that node in a gang."""

import math
from datetime import datetime, timedelta

from django.db import transaction
from django.db.models import Q

from budgets.locking import lock_pool
from budgets.models import Pool
from gpuportal.core import audit
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.notifications import tell
from scheduling.alerts import alert
from scheduling.endings import blame_hardware
from scheduling.models import Gpu, Job, Node, Run
from scheduling.replacements import keep_healthy_nodes, why_not_replaceable

from .nodes import begin_drain, checked_reason
from .runs import live_run_of

# A fault is seen at the collector's next look, which can be after the run that it killed has ended.
DETECTION = timedelta(seconds=90)


@transaction.atomic
def report_fault(*, gpu: Gpu, fault: str, at: datetime) -> None:
    """The portal's own answer to a hardware fault that was seen at `at`. It can be repeated."""
    pool = lock_pool(gpu.node.cluster.pool_id)
    node = Node.objects.select_related("cluster").get(pk=gpu.node_id)
    if node.resumed_at and at < node.resumed_at:
        return
    what = f"GPU {gpu.index} of {node}: {fault.rstrip('.')}."
    if not node.drained_at:
        _drain_if_allowed(pool, node, what, at)
    if node.drained_at:
        _make_good(gpu, node, what, at)
        wake_dispatcher(pool.pk)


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


def _drain_if_allowed(pool: Pool, node: Node, what: str, at: datetime) -> None:
    nodes = Node.objects.filter(cluster__pool=pool)
    most = math.ceil(nodes.count() * pool.settings.auto_drain_percent / 100)
    if not node.cluster.is_governed:
        outcome = f"The portal only watches {node.cluster}, so it has done nothing."
    elif nodes.filter(drained_by=None).exclude(drained_at=None).count() >= most:
        outcome = f"It was not drained: faults may drain {most} of the nodes of {pool} at a time."
    else:
        begin_drain(node, what, actor=None)
        alert(f"{what} The node is draining.", link=node.get_absolute_url())
        return
    # A signal that keeps coming is told once a day for each node.
    key = f"fault-{node.pk}-{at:%Y%m%d}"
    if not Notification.objects.filter(key=key).exists():
        audit.record("node.fault", node, actor=None, fault=what)
        alert(f"{what} {outcome}", link=node.get_absolute_url(), key=key)


def _make_good(gpu: Gpu, node: Node, what: str, at: datetime) -> None:
    """For the run that had the GPU. One that is neither replaced nor dies keeps its slice."""
    is_hit = Q(ended_at=None) | Q(outcome=Run.Outcome.FAILED, ended_at__gte=at - DETECTION)
    for run in Run.objects.filter(is_hit, holdings__gpu=gpu, started_at__lte=at, had_fault=False):
        run.had_fault, run.failed_node = True, node.name
        run.error = run.error or what
        run.save(update_fields=["had_fault", "failed_node", "error"])
        if run.ended_at:
            blame_hardware(run, run.ended_at)
            _tell_owner(
                run, f"It was the hardware that failed {run.job}, which is now {run.job.state}. {what}"
            )
        elif not (run.kill_at or why_not_replaceable(run)):
            _restart_without(run, node, what, actor=None)


def _restart_without(run: Run, node: Node, reason: str, *, actor: User | None) -> None:
    run.failed_node, run.error = node.name, f"Stopped to replace {node}. {reason}"
    run.give_notice_now(Run.Stop.REPLACEMENT)
    keep_healthy_nodes(run)
    audit.record("job.replace_node", run.job, actor=actor, node=node.name, reason=reason)
    _tell_owner(run, f"{run.job} is being restarted without {node}, and keeps its place. {reason}")


def _tell_owner(run: Run, text: str) -> None:
    tell([run.job.owner], Notification.Kind.JOB_CHANGED, text, link=run.job.get_absolute_url())
