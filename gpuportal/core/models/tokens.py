"""How programs get in, and what they have been answered."""

from django.db import models

from gpuportal.core import clock

from .people import User


class Token(models.Model):
    """Lets a program use the API as a person. Only a hash of its secret is kept."""

    user = models.ForeignKey(User, models.CASCADE, related_name="tokens")
    name = models.CharField(max_length=100)
    digest = models.CharField(max_length=64, unique=True)
    read_only = models.BooleanField(default=False)
    created_at = models.DateTimeField(default=clock.now)
    expires_at = models.DateTimeField()
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name


class MachineToken(models.Model):
    """Lets a machine do one thing, as nobody. Only a hash of its secret is kept."""

    class Scope(models.TextChoices):
        COLLECT = "collect", "Post GPU samples"
        METRICS = "metrics", "Read /metrics"

    name = models.CharField(max_length=100)
    scope = models.CharField(max_length=20, choices=Scope)
    digest = models.CharField(max_length=64, unique=True)
    # None means the portal, or whoever ran `manage.py machine_token`.
    created_by = models.ForeignKey(User, models.PROTECT, null=True, blank=True, related_name="+")
    created_at = models.DateTimeField(default=clock.now)
    revoked_at = models.DateTimeField(null=True, blank=True)

    def __str__(self) -> str:
        return self.name


class KeyedCall(models.Model):
    """A call to the API that had an idempotency key, and its answer."""

    user = models.ForeignKey(User, models.CASCADE, related_name="+")
    key = models.CharField(max_length=100)
    # Of its route and body, which may hold secrets.
    fingerprint = models.CharField(max_length=64)
    made_at = models.DateTimeField(default=clock.now, db_index=True)
    # None until it is answered.
    status = models.PositiveSmallIntegerField(null=True, blank=True)
    answer = models.TextField(blank=True)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["user", "key"], name="one_call_per_key")]

    def __str__(self) -> str:
        return self.key
