"""Values that a person stores once, and that their jobs ask for by name."""

from django.db import models

from gpuportal.core import clock
from gpuportal.core.encryption import CiphertextField, Unreadable, decrypt
from gpuportal.core.models import User


class Secret(models.Model):
    owner = models.ForeignKey(User, models.CASCADE, related_name="secrets")
    # Also the name of the variable that a job finds it in.
    name = models.CharField(max_length=100)
    encrypted_value = CiphertextField()
    size_bytes = models.PositiveIntegerField()
    stored_at = models.DateTimeField(default=clock.now)

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="one_secret_per_name")]

    def __str__(self) -> str:
        return self.name

    @property
    def is_readable(self) -> bool:
        """It is not once the secret key that encrypted it is lost."""
        try:
            return bool(decrypt(self.encrypted_value, empty=""))
        except Unreadable:
            return False
