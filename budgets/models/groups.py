"""What the OpenID provider's groups mean here."""

from django.db import models

from .accounts import Account


class GroupRule(models.Model):
    """Everyone in the group has the role."""

    class Role(models.TextChoices):
        MEMBER = "member", "Member of a project"
        MANAGER = "manager", "Manager of an account"
        VISITOR = "visitor", "May sign in and look"
        TRUSTED = "trusted"
        ON_CALL = "on_call", "On-call"
        ADMINISTRATOR = "administrator"

    group = models.CharField(max_length=255, help_text="Exactly as the provider names it.")
    role = models.CharField(max_length=20, choices=Role)
    account = models.ForeignKey(
        Account,
        models.CASCADE,
        null=True,
        blank=True,
        related_name="+",
        help_text="For a member or a manager.",
    )

    def __str__(self) -> str:
        return f"{self.group}: {self.role}" + (f" of {self.account}" if self.account else "")
