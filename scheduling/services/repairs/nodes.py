"""Rule 9: repairs need no negotiation."""

from django.db import transaction

from budgets.locking import lock_pool
from budgets.services.checks import checked_text
from gpuportal.core import audit, clock
from gpuportal.core.background import wake_dispatcher
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User
from scheduling.models import Node


@transaction.atomic
def drain_node(*, actor: User, node: Node, reason: str) -> Node:
    """The node takes no new slice, and empties as its slices end."""
    node = _locked(actor, node)
    if node.drained_at:
        raise Conflict(f"{node} is already draining.")
    begin_drain(node, checked_reason(reason), actor=actor)
    return node


@transaction.atomic
def resume_node(*, actor: User, node: Node) -> Node:
    node = _locked(actor, node)
    if not node.drained_at:
        raise Conflict(f"{node} is already in service.")
    node.drained_at, node.drained_by, node.drain_reason, node.emptied_at = None, None, "", None
    node.resumed_at = clock.now()
    node.save(update_fields=["drained_at", "drained_by", "drain_reason", "emptied_at", "resumed_at"])
    audit.record("node.resume", node, actor=actor)
    return node


def begin_drain(node: Node, reason: str, *, actor: User | None) -> None:
    """For a caller that holds the pool's lock."""
    if not node.cluster.is_governed:
        raise Refused(f"The portal only watches {node.cluster}, so it cannot drain {node}.")
    node.drained_at, node.drained_by, node.drain_reason = clock.now(), actor, reason
    node.save(update_fields=["drained_at", "drained_by", "drain_reason"])
    audit.record("node.drain", node, actor=actor, reason=reason)


def checked_reason(reason: str) -> str:
    return checked_text(reason, "reason", needed_because="Say why, so that those who are affected know.")


def _locked(actor: User, node: Node) -> Node:
    require(actor.is_operator, "Only on-call can drain and resume nodes.")
    wake_dispatcher(lock_pool(node.cluster.pool_id).pk)
    return Node.objects.get(pk=node.pk)
