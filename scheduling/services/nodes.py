"""Rule 9: repairs need no negotiation."""

from django.db import transaction

from budgets.locking import lock_pool
from budgets.services.checks import checked_text
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Conflict, require
from gpuportal.core.models import User
from scheduling.models import Node


@transaction.atomic
def drain_node(*, actor: User, node: Node, reason: str) -> Node:
    """The node takes no new slice, and empties as its slices end."""
    node = _locked(actor, node)
    if node.drained_at:
        raise Conflict(f"{node} is already draining.")
    node.drain_reason = checked_text(reason, "reason", needed_because="Say why, so that its users know.")
    node.drained_at, node.drained_by = clock.now(), actor
    node.save(update_fields=["drained_at", "drained_by", "drain_reason"])
    audit.record("node.drain", node, actor=actor, reason=node.drain_reason)
    return node


@transaction.atomic
def resume_node(*, actor: User, node: Node) -> Node:
    node = _locked(actor, node)
    if not node.drained_at:
        raise Conflict(f"{node} is already in service.")
    node.drained_at, node.drained_by, node.drain_reason = None, None, ""
    node.save(update_fields=["drained_at", "drained_by", "drain_reason"])
    audit.record("node.resume", node, actor=actor)
    return node


def _locked(actor: User, node: Node) -> Node:
    require(actor.is_operator, "Only on-call can drain and resume nodes.")
    wake_dispatcher(lock_pool(node.cluster.pool_id).pk)
    return Node.objects.get(pk=node.pk)
