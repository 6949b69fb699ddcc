"""The secret addresses from which calendar programs, which cannot sign in, read bookings."""

from django.db import models

from gpuportal.core import clock
from gpuportal.core.models import User


class BookingFeed(models.Model):
    """Only a hash of its secret is kept."""

    user = models.OneToOneField(User, models.CASCADE, related_name="+")
    digest = models.CharField(max_length=64, unique=True)
    created_at = models.DateTimeField(default=clock.now)

    def __str__(self) -> str:
        return f"Feed of {self.user}"
