"""What a job asked for, as its page lists it."""

from collections.abc import Iterator

from gpuportal.core.lib.amounts import format_number
from gpuportal.core.lib.durations import format_duration
from gpuportal.job_spec import FIELDS, Field, Type
from scheduling.models import Job

# The page has words of its own for these.
SHOWN_APART = {
    *("name", "command", "environment", "cluster", "gpus", "funded", "slice", "time_limit", "grace"),
    *("notice_signal", "resumable", "priority", "retries", "excluded_nodes", "after", "after_any"),
}


def other_terms(job: Job, *, with_private: bool) -> Iterator[tuple[Field, str]]:
    """Each of the other fields that is not at its default, with its value in words."""
    for field in FIELDS:
        if field.name not in SHOWN_APART and (with_private or not field.is_private):
            value = getattr(job, field.attribute)
            if value not in (field.default, "", []):
                yield field, _in_words(field, value)


def _in_words(field: Field, value: object) -> str:
    match value:
        case bool():
            return "Yes" if value else "No"
        case int() if field.type is Type.DURATION:
            return format_duration(value)
        case int() | float():
            return format_number(value)
        case list():
            return ", ".join(value)
    return (field.choices or {}).get(str(value), str(value))
