"""A job's own report that it has saved."""

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet
from django.urls import reverse

from budgets.models import raise_version
from gpuportal.core import clock
from gpuportal.core.errors import Conflict, require
from scheduling.models import Run


def report_url(run: Run) -> str:
    """The URL at which a run reports a save. Its token allows only that, and asking whether it has saved."""
    return settings.PORTAL_URL + reverse("api:saved", args=[run.save_token])


@transaction.atomic
def note_save(*, token: str) -> None:
    run = _live_run(token)
    # The planner asks only whether a run has saved, so later saves give the dispatcher no work.
    first_save_in = list(run.filter(saved_at=None).values_list("cluster__pool", flat=True))
    if not run.update(saved_at=clock.now()):
        raise Conflict("That run has ended.")
    raise_version(*first_save_in)


def has_reported_a_save(*, token: str) -> bool:
    return _live_run(token).filter(saved_at__isnull=False).exists()


def _live_run(token: str) -> QuerySet[Run]:
    runs = Run.objects.filter(save_token=token)
    require(
        token.isprintable() and runs.exists(), "Post to the address that the run has in GPUPORTAL_SAVED_URL."
    )
    return runs.live()
