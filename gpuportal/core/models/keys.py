"""What the database knows of the secret key."""

from django.db import models


class KeyFingerprint(models.Model):
    """One row: a hash of the key that the portal last started with, so that a change is noticed."""

    fingerprint = models.CharField(max_length=64)

    def __str__(self) -> str:
        return "The secret key's fingerprint"
