"""Calling on-call: in the portal, by mail and through the webhook."""

from django.db.models import Exists, OuterRef, Q, QuerySet

from budgets.models import Pool
from gpuportal.core import audit, clock
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify
from scheduling.models import Gpu, Holding, Node, Run


def on_call() -> QuerySet[User]:
    """The administrators, in a lab that has marked nobody."""
    active = User.objects.filter(is_active=True)
    return active.filter(is_on_call=True) or active.filter(is_superuser=True)


def alert(text: str, *, link: str, key: str = "", private: str = "") -> None:
    notify(on_call(), Notification.Kind.ALERT, text, link=link, key=key, private=private)


def alert_of_failed_gang(run: Run) -> None:
    how = run.error or ("" if run.exit_code is None else f"It exited with code {run.exit_code}.")
    first = f" The first to fail was {run.failed_node}." if run.failed_node else ""
    gang = f"{run.job}, a gang of {len(run.placement)} nodes in {run.cluster}"
    text = f"{gang}: {run.get_outcome_display().lower()}. {how}".strip() + first
    alert(text, link=run.job.get_absolute_url(), private=run.engine_error)
    audit.record("job.gang_failed", run.job, actor=None, run=run.number, node=run.failed_node)


def tell_of_emptied_nodes(pool: Pool) -> None:
    is_held = Exists(Holding.objects.filter(gpu__node=OuterRef("pk"), released=False))
    is_taken = Exists(Gpu.objects.filter(node=OuterRef("pk")).exclude(outside_holder=""))
    draining = Node.objects.filter(cluster__pool=pool, cluster__error="", emptied_at=None).exclude(
        drained_at=None
    )
    for node in draining.exclude(Q(is_held) | Q(is_taken)):
        if any(node.pk in run.node_ids for run in node.cluster.runs.live().without_gpus().only("placement")):
            continue
        node.emptied_at = clock.now()
        node.save(update_fields=["emptied_at"])
        audit.record("node.empty", node, actor=None)
        recipients = [node.drained_by] if node.drained_by else on_call()
        text = f"{node} is empty, and ready for repair: {node.drain_reason}"
        notify(recipients, Notification.Kind.NODE_EMPTY, text, link=node.get_absolute_url())
