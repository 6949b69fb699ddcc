"""Filters for the numbers that jobs report."""

from collections.abc import Mapping

from django import template

register = template.Library()


@register.filter
def entry(mapping: Mapping[str, object], name: str) -> object:
    return mapping.get(name, "")


@register.filter
def reported(value: float | str | None) -> str:
    """Five significant digits, but a whole number in full."""
    if value is None:
        return "NaN"
    if isinstance(value, str):
        return value
    return f"{value:,.0f}" if 10**4 <= abs(value) < 10**15 else f"{value:.5g}"
