"""Bad hardware: marking it, draining its node, and replacing that node in a gang."""

import math
from collections.abc import Collection, Sequence
from datetime import datetime, timedelta
from typing import NamedTuple

from django.db import transaction
from django.db.models import Count, Q

from budgets.locking import routine_look_at
from budgets.models import Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from scheduling.jobs.ending.endings import blame_hardware
from scheduling.jobs.lifecycle import give_notice
from scheduling.jobs.replacements import keep_healthy_nodes, why_not_replaceable
from scheduling.models import Gpu, GpuFault, Holding, Job, Node, Run
from scheduling.models.faults import Fault, Remedy
from scheduling.monitoring.alerts import alert
from scheduling.services.runs import live_run_of
from scheduling.several_pools.locks import lock_pools_of

from .nodes import begin_drain, checked_reason, store_faults

# A fault is seen at the collector's next look, which can be after the run that it killed has ended.
DETECTION = timedelta(seconds=90)
ON_ITS_WAY = timedelta(seconds=30)
# A fault that needs no repair can come in every sample. It is recorded once in this long.
QUIET = timedelta(hours=1)
# The local backend and the collector both report this fault, so they share its wording.
LOST = Fault("lost, and out of the driver's reach", Remedy.REBOOT)


class Suspects(NamedTuple):
    """The runs that are known to have had a GPU, where an engine may number GPUs in its own way."""

    # Those that hold all of these GPUs of its node,
    indices: Collection[int]
    # and these, whatever they hold.
    run_ids: Collection[int] = ()


def report_fault(
    *, gpu: Gpu, faults: Sequence[Fault], at: datetime, suspects: Suspects | None = None
) -> None:
    """Record a GPU's faults, seen at `at`, and drain its node if they need that. Safe to repeat.

    A GPU that needs repair is faulty until on-call says that it is repaired, even if its node is not drained.
    """
    with routine_look_at(gpu.node.cluster.pool_id) as pool:
        _record_fault(pool, gpu, faults, at, suspects or Suspects([gpu.index]))


def _record_fault(pool: Pool, gpu: Gpu, faults: Sequence[Fault], at: datetime, suspects: Suspects) -> None:
    node = Node.objects.select_related("cluster").get(pk=gpu.node_id)
    known = node.faults.get(str(gpu.index), [])
    grave = [fault for fault in faults if fault.remedy.needs_repair]
    new = [fault for fault in grave if fault.what not in known]
    # A fault seen well before the last resume may be repaired, so only tell on-call. One seen just before it
    # cannot have reached on-call in time, so it still counts.
    if node.resumed_at and at < node.resumed_at - ON_ITS_WAY:
        if new:
            _tell_of_late_word(gpu, node, new, at, node.resumed_at)
        return

    harmful = [fault for fault in faults if fault.remedy.harms_runs]
    runs = _runs_hit(node, at, suspects) if harmful else []
    news = [fault for fault in faults if fault in new or (fault not in grave and _is_news(gpu, fault, at))]
    if news:
        GpuFault.objects.create(
            gpu=gpu,
            at=at,
            what=_in_words(news),
            remedy=_gravest(news),
            began_failure=bool(new) and not node.faults,
            awaits_repair=bool(new),
            job_id=runs[0].job_id if runs else None,
        )
    if new:
        store_faults(node, node.faults | {str(gpu.index): [*known, *(fault.what for fault in new)]})
        what = node.describe_fault(gpu.index)
        audit.record("node.fault", node, actor=None, fault=what)
        outcome = _drain_if_allowed(pool, node, what)
        alert(f"{what} {outcome} Remedy: {_gravest(new).label}.", link=node.get_absolute_url())
        wake_dispatcher(pool.pk)

    is_unusable = any(fault in grave for fault in harmful)
    what = (
        node.describe_fault(gpu.index) if is_unusable else f"GPU {gpu.index} of {node}: {_in_words(harmful)}."
    )
    for run in runs:
        if not run.had_fault:
            _make_good(run, node, what)
        # Restart a gang only if the node is drained, so that one false signal cannot stop every gang.
        if is_unusable and node.drained_at and not (run.ended_at or run.kill_at or why_not_replaceable(run)):
            _restart_without(run, node, what, actor=None)


def _is_news(gpu: Gpu, fault: Fault, at: datetime) -> bool:
    return not GpuFault.objects.filter(gpu=gpu, at__gt=at - QUIET, what__contains=fault.what).exists()


def _in_words(faults: Sequence[Fault]) -> str:
    return "; ".join(fault.what for fault in faults)


def _gravest(faults: Sequence[Fault]) -> Remedy:
    return max((fault.remedy for fault in faults), key=list(Remedy).index)


@transaction.atomic
def replace_node(*, actor: User, job: Job, node: Node, reason: str) -> Run:
    """Drain the node, and restart the gang on its other nodes and one more."""
    require(actor.is_operator, "Only on-call can replace a node.")
    lock_pools_of(job)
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
    gpu: Gpu, node: Node, faults: Sequence[Fault], at: datetime, resumed_at: datetime
) -> None:
    """Alert once of a fault seen before the node was resumed. Only on-call knows if it was repaired."""
    key = f"late-fault-{gpu.pk}-{resumed_at:%Y%m%d%H%M%S}"
    if not Notification.objects.filter(key=key).exists():
        what = f"GPU {gpu.index} of {node}: {_in_words(faults)}. It was seen at {clock.format_in_full(at)}"
        text = f"{what}, before the node was resumed, so the GPU stays in service."
        audit.record("node.fault", node, actor=None, fault=text)
        GpuFault.objects.create(gpu=gpu, at=at, what=_in_words(faults), remedy=_gravest(faults))
        alert(text, link=node.get_absolute_url(), key=key)


def _runs_hit(node: Node, at: datetime, suspects: Suspects) -> list[Run]:
    """Those that still run, or failed just before the fault was seen. The oldest comes first."""
    is_hit = Q(ended_at=None) | Q(outcome=Run.Outcome.FAILED, ended_at__gte=at - DETECTION)
    holdings = Holding.objects.filter(gpu__node=node, gpu__index__in=suspects.indices)
    holding_all = holdings.values("run").annotate(held=Count("id")).filter(held=len(suspects.indices))
    had_it = Q(pk__in=holding_all.values("run")) | Q(pk__in=suspects.run_ids)
    return list(Run.objects.filter(is_hit, had_it, started_at__lte=at).order_by("id"))


def _make_good(run: Run, node: Node, what: str) -> None:
    """Mark a run that a fault hit, so that it counts as lost if it fails, or has failed."""
    run.had_fault, run.failed_node = True, node.name
    run.error = run.error or what
    run.save(update_fields=["had_fault", "failed_node", "error"])
    if run.ended_at:
        blame_hardware(run, run.ended_at)
        _tell_owner(run, f"It was the hardware that failed {run.job}, which is now {run.job.state}. {what}")


def _restart_without(run: Run, node: Node, reason: str, *, actor: User | None) -> None:
    run.failed_node, run.error = node.name, f"Stopped to replace {node}. {reason}"
    give_notice(run, Run.Stop.REPLACEMENT, note=run.error, actor=actor)
    keep_healthy_nodes(run)
    audit.record("job.replace_node", run.job, actor=actor, node=node.name, reason=reason)
    _tell_owner(run, f"{run.job} is being restarted without {node}, and keeps its place. {reason}")


def _tell_owner(run: Run, text: str) -> None:
    tell([run.job.owner], Notification.Kind.JOB_CHANGED, text, link=run.job.get_absolute_url())
