"""Encrypts what the database must not hold in plain text. The key comes from the secret key."""

import base64
import json
from collections.abc import Sequence
from functools import cache
from typing import Any

from cryptography.fernet import Fernet, InvalidToken, MultiFernet
from django.conf import settings
from django.db import models
from django.utils.crypto import salted_hmac


class Unreadable(Exception):
    """It was encrypted with a key that the portal does not have."""


class CiphertextField(models.TextField):
    """Holds what `encrypt` returns, or nothing. A rotation of the key finds its columns by this type."""


def encrypt(value: Any) -> str:
    """Takes whatever JSON can hold. An empty value is stored as nothing, and so needs no key."""
    return _portals_cipher().encrypt(json.dumps(value).encode()).decode() if value else ""


def decrypt(ciphertext: str, *, empty: Any) -> Any:
    try:
        return json.loads(_portals_cipher().decrypt(ciphertext)) if ciphertext else empty
    except InvalidToken:
        raise Unreadable from None


def cipher_from(secret: str) -> Fernet:
    key = salted_hmac("encryption", "", secret=secret, algorithm="sha256").digest()
    return Fernet(base64.urlsafe_b64encode(key))


def _portals_cipher() -> MultiFernet:
    return _cipher_from_all((settings.SECRET_KEY, *settings.OLD_SECRET_KEYS))


@cache
def _cipher_from_all(secrets: Sequence[str]) -> MultiFernet:
    """The first encrypts, and all decrypt."""
    return MultiFernet(map(cipher_from, secrets))
