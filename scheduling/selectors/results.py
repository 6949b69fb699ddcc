"""The numbers that jobs have reported."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from scheduling.models import Job, Result


def results_of(jobs: Iterable[Job]) -> Mapping[int, dict[str, float | None]]:
    """By job. A job with none gives an empty mapping."""
    results: dict[int, dict[str, float | None]] = defaultdict(dict)
    for job_id, name, value in (
        Result.objects.filter(job__in=jobs).order_by("name").values_list("job", "name", "value")
    ):
        results[job_id][name] = value
    return results
