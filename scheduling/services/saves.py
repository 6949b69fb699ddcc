"""A job's own report that it has saved."""

from django.conf import settings
from django.db.models import QuerySet
from django.urls import reverse

from gpuportal.core import clock
from gpuportal.core.errors import Conflict, require
from scheduling.models import Run


def report_url(run: Run) -> str:
    """The URL at which a run reports a save. Its token allows only that, and asking whether it has saved."""
    return settings.PORTAL_URL + reverse("api:saved", args=[run.save_token])


def note_save(*, token: str) -> None:
    if not _live_run(token).update(saved_at=clock.now()):
        raise Conflict("That run has ended.")


def has_reported_a_save(*, token: str) -> bool:
    return _live_run(token).filter(saved_at__isnull=False).exists()


def _live_run(token: str) -> QuerySet[Run]:
    runs = Run.objects.filter(save_token=token)
    require(
        token.isprintable() and runs.exists(), "Post to the address that the run has in GPUPORTAL_SAVED_URL."
    )
    return runs.live()
