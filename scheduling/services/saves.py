"""A job's own report that it has saved."""

from django.conf import settings
from django.core import signing
from django.urls import reverse

from gpuportal.core import clock
from gpuportal.core.errors import Conflict, require
from scheduling.models import Run

_SALT = "saved"


def report_url(run: Run) -> str:
    """Whoever has it can say that this one run has saved, and nothing else."""
    return settings.PORTAL_URL + reverse("api:saved", args=[signing.Signer(salt=_SALT).sign(run.key)])


def note_save(*, signed_key: str) -> None:
    try:
        key = signing.Signer(salt=_SALT).unsign(signed_key)
    except signing.BadSignature:
        key = ""
    require(bool(key), "Post to the address that the run has in GPUPORTAL_SAVED_URL.")
    if not Run.objects.live().filter(key=key).update(saved_at=clock.now()):
        raise Conflict("That run has ended.")
