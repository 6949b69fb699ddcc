"""Filters for the pages of a report."""

from django import template

from metrics.pyramid.figures import format_percent, percent

register = template.Library()

register.filter("percent", format_percent)


@register.filter
def share_of(part: int, whole: int) -> str:
    return format_percent(percent(part, whole)) if whole else ""
