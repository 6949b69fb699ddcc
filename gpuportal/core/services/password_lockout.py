"""Slows the guessing of passwords. The count is in the database, so all web processes share it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import timedelta

from django.conf import settings
from django.http import HttpRequest
from django.utils.crypto import salted_hmac

from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import PasswordTry

WINDOW = timedelta(minutes=15)
# A lock on the username alone would let anyone keep a person out, so that one comes much later.
MOST_OF_PAIR, MOST_OF_ADDRESS, MOST_OF_USERNAME = 5, 50, 100


@contextmanager
def password_try(request: HttpRequest, username: str) -> Iterator[None]:
    """Refuses after too many failures. The try counts as one unless the block ends well."""
    digest = salted_hmac("password try", username.casefold(), algorithm="sha256").hexdigest()
    # Stored first, so that tries that are sent together count against each other.
    this = PasswordTry.objects.create(username_digest=digest, address=client_address(request))
    recent = PasswordTry.objects.filter(at__gt=clock.now() - WINDOW)
    of_address, of_username = recent.filter(address=this.address), recent.filter(username_digest=digest)
    of_pair = of_address & of_username
    limits = ((of_pair, MOST_OF_PAIR), (of_address, MOST_OF_ADDRESS), (of_username, MOST_OF_USERNAME))
    if any(tries.count() > most for tries, most in limits):
        this.delete()
        raise Refused(f"Too many wrong passwords. Try again in {WINDOW.seconds // 60} minutes.")
    yield
    of_pair.delete()


def forget_old_tries() -> None:
    PasswordTry.objects.filter(at__lt=clock.now() - WINDOW).delete()


def client_address(request: HttpRequest) -> str:
    # Only the last entry is the proxy's own word. The client can have written the others.
    forwarded = request.headers.get("X-Forwarded-For", "") if settings.BEHIND_PROXY else ""
    return (forwarded.rpartition(",")[2].strip() or request.META.get("REMOTE_ADDR", ""))[:64]
