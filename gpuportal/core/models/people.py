"""People, and their tries at a password."""

from django.contrib.auth.models import AbstractUser
from django.core.validators import RegexValidator
from django.db import models

from gpuportal.core import clock


class User(AbstractUser):
    """A person. Django's superuser is the portal's administrator."""

    # One field for the name, because not every name splits in two.
    first_name = None  # type: ignore[assignment]
    last_name = None  # type: ignore[assignment]
    full_name = models.CharField(max_length=150, blank=True)
    unix_account = models.CharField(
        "Unix account",
        max_length=32,
        blank=True,
        # Directories give names such as ada@ad.example.org. Digits alone could be taken for a uid.
        validators=[
            RegexValidator(r"^(?![0-9]+\Z)[A-Za-z0-9_][A-Za-z0-9_.@-]*\Z", "That is not a Unix account name.")
        ],
        help_text="Their jobs run as this account on Slurm, on Kubernetes and in isolated mode.",
    )
    is_trusted = models.BooleanField(
        "trusted",
        default=False,
        help_text="In shared mode, may submit commands. They run as the portal's own Unix user.",
    )
    is_on_call = models.BooleanField(
        "on-call",
        default=False,
        help_text="Is alerted, may drain nodes and stop runs, and reads every job's command and log.",
    )
    # Kinds of notification.
    muted = models.JSONField(default=list, blank=True)
    # Signed into each password link, so that counting it up ends them all.
    password_link_number = models.PositiveIntegerField(default=0)

    # The OpenID provider's address and its lasting id for them, and their groups at their last sign-in.
    oidc_identity = models.CharField(max_length=500, blank=True)
    oidc_groups = models.JSONField(default=list, blank=True)
    groups_read_at = models.DateTimeField(null=True, blank=True)
    # No administrator added them, so they stay only while a group or a role keeps them.
    came_by_group = models.BooleanField(default=False)
    # Fields such as "is_on_call" that are set only because of a group, and so end with it.
    marks_from_groups = models.JSONField(default=list, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["oidc_identity"],
                condition=~models.Q(oidc_identity=""),
                name="one_person_per_identity",
            )
        ]

    def __str__(self) -> str:
        return self.full_name or self.username

    def get_full_name(self) -> str:
        return str(self)

    def get_short_name(self) -> str:
        return str(self)

    @property
    def is_operator(self) -> bool:
        return self.is_on_call or self.is_superuser


class PasswordTry(models.Model):
    """A recent attempt to sign in by password, unless it succeeded."""

    # Of what was typed as the username, which is now and then a password.
    username_digest = models.CharField(max_length=64, db_index=True)
    address = models.CharField(max_length=64, db_index=True)
    at = models.DateTimeField(default=clock.now)

    class Meta:
        verbose_name_plural = "password tries"

    def __str__(self) -> str:
        return f"From {self.address}"
