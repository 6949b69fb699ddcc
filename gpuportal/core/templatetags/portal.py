"""Filters and tags for every template."""

from datetime import datetime

from django import template
from django.template import Context
from django.urls import reverse
from django.utils import formats, timezone
from django.utils.encoding import escape_uri_path
from django.utils.html import format_html

from gpuportal.core import clock
from gpuportal.core.lib import amounts
from gpuportal.core.lib.durations import format_duration

register = template.Library()

register.filter("number", amounts.format_number)
register.filter("hours", amounts.format_hours)
register.filter("gpu_hours", amounts.format_gpu_hours)
register.filter("gpus", amounts.format_gpus)


@register.filter
def duration(seconds: int) -> str:
    return format_duration(max(seconds, 0), most_units=2)


@register.filter
def uncapitalised(text: str) -> str:
    return text[:1].lower() + text[1:]


@register.filter
def signed_hours(gpu_seconds: int) -> str:
    return f"{'+' if gpu_seconds > 0 else ''}{amounts.format_hours(gpu_seconds)}"


@register.filter
def signed_duration(seconds: int) -> str:
    return f"{'+' if seconds > 0 else '-' if seconds else ''}{duration(abs(seconds))}"


@register.filter
def percent_of(part: float, whole: float) -> str:
    """From 0 to 100, for the width of a bar."""
    return f"{max(0, min(100, 100 * part / whole)):.1f}" if whole else "0"


@register.filter
def moment(at: datetime | None) -> str:
    if at is None:
        return ""
    in_full = formats.date_format(timezone.localtime(at), "j F Y, H:i:s T")
    return format_html(
        '<time datetime="{}" title="{}">{}</time>', at.isoformat(), in_full, clock.format_moment(at)
    )


@register.filter
def countdown(until: datetime) -> str:
    """The time left, which static/live.js keeps ticking between refreshes."""
    left = duration(clock.seconds_between(clock.now(), until))
    return format_html('<span class="countdown" data-until="{}">{}</span>', clock.to_seconds(until), left)


@register.filter
def stopwatch(seconds: int, ended_at: datetime | None = None) -> str:
    """A duration that static/live.js keeps growing, unless it has ended."""
    if ended_at:
        return duration(seconds)
    since = clock.to_seconds(clock.now()) - seconds
    return format_html('<span data-since="{}">{}</span>', since, duration(seconds))


@register.simple_tag(takes_context=True)
def live(context: Context) -> str:
    """Attributes that make an element refresh itself with the page's partial named `live`."""
    request = context["request"]
    path = f"{escape_uri_path(request.path)}?{request.GET.urlencode()}".removesuffix("?")
    # scheduling/live/regions.py puts the region's stamp in place of "none".
    return format_html('data-live="none" hx-get="{}" hx-trigger="every 2s"', path)


@register.simple_tag(takes_context=True)
def page_url(context: Context, number: int, parameter: str = "") -> str:
    query = context["request"].GET.copy()
    query[parameter or "page"] = number
    return f"?{query.urlencode()}"


@register.inclusion_tag("parts/button.html")
def post_button(
    label: str, route: str, *arguments: object, style: str = "", confirm: str = ""
) -> dict[str, str]:
    url = reverse(route, args=arguments)
    return {"label": label, "url": url, "style": style, "confirm": confirm}


@register.inclusion_tag("parts/section_link.html", takes_context=True)
def section_link(
    context: Context, route: str, label: object, *prefixes: str, count: int = 0
) -> dict[str, object]:
    """A link in the top bar, marked as current on every page whose path has one of the prefixes."""
    url, path = reverse(route), context["request"].path
    return {"url": url, "label": label, "count": count, "current": path == url or path.startswith(prefixes)}
