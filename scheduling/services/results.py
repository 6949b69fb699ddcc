"""What a run tells the portal of its results, and asks about its parents. Its token is its credential."""

import re
import sys

from django.conf import settings
from django.core.exceptions import PermissionDenied
from django.db import transaction
from django.urls import reverse

from gpuportal import limits
from gpuportal.core.errors import Conflict, Refused
from scheduling.dependencies.outputs import parent_variables
from scheduling.models import Job, Offer, Result, Run

_NAME = re.compile(rf"[\w./@-]{{1,{limits.RESULT_NAME_CHARACTERS}}}")


def variables_for(run: Run) -> dict[str, str]:
    def address(route: str) -> str:
        return settings.PORTAL_URL + reverse(route, args=[run.save_token])

    variables = {"GPUPORTAL_RESULTS_URL": address("api:results")}
    if run.job.after or run.job.after_any:
        variables |= parent_variables(run.job) | {"GPUPORTAL_PARENTS_URL": address("api:parents")}
    return variables


def job_with_token(token: str) -> Job:
    if token.isprintable():
        # An engine starts an offer before the portal has stored its run. The run then replaces the offer.
        if offer := Offer.objects.filter(save_token=token).first():
            return offer.job
        if run := Run.objects.filter(save_token=token).first():
            if run.ended_at:
                raise Conflict("That run has ended.")
            return run.job
    raise PermissionDenied(
        "Use the address that the run has in GPUPORTAL_RESULTS_URL or GPUPORTAL_PARENTS_URL."
    )


@transaction.atomic
def report_results(*, token: str, numbers: object) -> None:
    """Store these numbers. Each replaces an earlier one of its name, and the others stay."""
    job = job_with_token(token)
    if not (isinstance(numbers, dict) and all(map(_is_number_or_none, numbers.values()))):
        raise Refused('Send names with numbers, such as {"loss": 0.31}.')
    if bad := [name for name in numbers if not _NAME.fullmatch(name)]:
        most = limits.RESULT_NAME_CHARACTERS
        raise Refused(
            f"“{bad[0][:most]}” is no name for a result. Use up to {most} letters, digits and _ . / @ -."
        )
    if len({*numbers, *job.results.values_list("name", flat=True)}) > limits.RESULTS:
        raise Refused(f"A job reports at most {limits.RESULTS} different numbers.")
    Result.objects.bulk_create(
        [
            Result(
                job=job,
                name=name,
                value=value if value is not None and abs(value) <= sys.float_info.max else None,
            )
            # Sorted, so that two ranks which report at once lock the rows in one order.
            for name, value in sorted(numbers.items())
        ],
        update_conflicts=True,
        unique_fields=["job", "name"],
        update_fields=["value"],
    )


def _is_number_or_none(value: object) -> bool:
    return value is None or (isinstance(value, int | float) and not isinstance(value, bool))
