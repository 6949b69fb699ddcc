"""Changing the secret key, on purpose or by losing it."""

from django.apps import apps
from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac

from gpuportal.core import audit
from gpuportal.core.encryption import CiphertextField, Unreadable, decrypt, encrypt
from gpuportal.core.models import KeyFingerprint, Notification, User
from gpuportal.core.services.notifications import tell
from scheduling.jobs.variables import review_variables
from scheduling.models import Job

ROWS_AT_ONCE = 200


def check_at_start() -> str:
    """What a change of the key has affected, or nothing. Administrators are told the same."""
    before, now = KeyFingerprint.objects.first(), _fingerprint(settings.SECRET_KEY)
    KeyFingerprint.objects.update_or_create(pk=1, defaults={"fingerprint": now})
    # At every start, since an old key may have been brought back.
    lacking = review_variables(Job.objects.filter(state__in=Job.OPEN).defer("command").iterator())
    if before is None or before.fingerprint == now:
        return ""

    text = "The secret key has changed. Everyone has to sign in again, and password links have ended."
    if before.fingerprint in map(_fingerprint, settings.OLD_SECRET_KEYS):
        text += f" When all parts have restarted, finish with: {settings.MANAGE_COMMAND} rotate_key --finish"
    else:
        text += (
            " Variables and named secrets that the old key encrypted cannot be read, and open jobs that need "
            f"them ({lacking:,}) wait for their owners to give them again. Running jobs, checkpoints and API "
            "tokens are not affected. If you still have the old key, put it in GPUPORTAL_OLD_SECRET_KEYS."
        )
    tell(User.objects.filter(is_superuser=True), Notification.Kind.ALERT, text)
    audit.record("site.change_key", KeyFingerprint.objects.get(), actor=None)
    return text


def is_in_use() -> bool:
    """Whether the portal has started with the key that this process has."""
    return not KeyFingerprint.objects.exclude(fingerprint=_fingerprint(settings.SECRET_KEY)).exists()


def encrypt_all_anew() -> tuple[int, int]:
    """Under the present key. Return how many values that was, and how many no key could read."""
    counts = [
        _encrypt_anew(model, field.name)
        for model in apps.get_models()
        for field in model._meta.fields
        if isinstance(field, CiphertextField)
    ]
    return sum(done for done, _ in counts), sum(unreadable for _, unreadable in counts)


def _encrypt_anew(model: type[models.Model], column: str) -> tuple[int, int]:
    rows = model._default_manager.exclude(**{column: ""}).order_by("pk")
    done = unreadable = last = 0
    while batch := list(rows.filter(pk__gt=last).values_list("pk", flat=True)[:ROWS_AT_ONCE]):
        for pk in batch:
            # One at a time, since a snapshot of code has megabytes.
            ciphertext = rows.filter(pk=pk).values_list(column, flat=True).first() or ""
            try:
                renewed = encrypt(decrypt(ciphertext, empty=None))
            except Unreadable:
                unreadable += 1
            else:
                # Only if it is still the same: the portal is running, and may have erased it.
                done += rows.filter(pk=pk, **{column: ciphertext}).update(**{column: renewed})
        last = batch[-1]
    return done, unreadable


def _fingerprint(key: str) -> str:
    return salted_hmac("fingerprint", "", secret=key, algorithm="sha256").hexdigest()
