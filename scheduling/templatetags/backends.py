"""Lets a page offer every kind of backend."""

from django import template

from scheduling.backends.kind import BackendKind
from scheduling.backends.registry import KINDS

register = template.Library()


@register.simple_tag
def backend_kinds() -> list[BackendKind]:
    """Engines first."""
    return sorted(KINDS.values(), key=lambda kind: kind.is_on_portal_host)
