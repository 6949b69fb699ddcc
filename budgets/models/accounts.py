"""Pools, and the tree of accounts that shares them."""

from django.core.validators import MaxValueValidator, RegexValidator
from django.db import models
from django.db.models import Q
from django.db.models.functions import Lower
from django.urls import reverse

from gpuportal.core import clock
from gpuportal.core.models import User

COLOURS = 8


class Pool(models.Model):
    """GPUs of one type that are budgeted and planned together."""

    name = models.SlugField(max_length=40, unique=True, help_text="Short, such as h100.")
    gpus = models.PositiveIntegerField(
        "GPUs offered",
        validators=[MaxValueValidator(1_000_000)],
        help_text="The weights granted at the top of the tree add up to this at most.",
    )
    # Every run has been assigned its payer up to this moment.
    settled_at = models.DateTimeField(default=clock.now, editable=False)

    class Meta:
        ordering = ["name"]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("rules", query={"pool": self.name})


class Account(models.Model):
    """A place in the organisation's tree. The one root is the lab; jobs belong to projects, the leaves."""

    LONGEST_NAME = 100

    name = models.CharField(
        max_length=LONGEST_NAME,
        validators=[RegexValidator("/", "A name cannot hold a slash.", inverse_match=True)],
    )
    parent = models.ForeignKey("self", models.PROTECT, null=True, blank=True, related_name="children")
    is_project = models.BooleanField(default=False)
    archived_at = models.DateTimeField(null=True, blank=True)
    # For a project's jobs that name no pool: see selectors/default_pool.py.
    default_pool = models.ForeignKey(Pool, models.SET_NULL, null=True, blank=True, related_name="+")
    # Both follow from `parent`, and services/accounts.py keeps them so. Names below the root: "vision/depth".
    path = models.TextField(blank=True, editable=False)
    # Ids from the root down to this account: "/1/4/9/".
    lineage = models.CharField(max_length=400, blank=True, editable=False, db_index=True)
    # Its paths before it, or an account above it, was renamed or moved. Scripts that use them keep working.
    former_paths = models.JSONField(default=list, blank=True, editable=False)
    # What `sbatch --account` calls it: see budgets/engine_accounts.py. A Slurm account can hold both people
    # and accounts, so a group and a project may share one.
    engine_account = models.CharField(
        "Slurm account",
        max_length=LONGEST_NAME,
        blank=True,
        validators=[
            RegexValidator(
                r"\A\w[\w .+@/-]*\Z",
                "Use letters, digits, spaces and . + @ / _ -, and start with a letter or digit.",
            )
        ],
    )

    class Meta:
        constraints = [
            models.UniqueConstraint(
                fields=["engine_account", "is_project"],
                condition=~Q(engine_account=""),
                name="one_project_per_engine_account",
            ),
            models.UniqueConstraint(Lower("name"), "parent", name="one_name_among_siblings"),
            models.UniqueConstraint(fields=["is_project"], condition=Q(parent=None), name="one_root"),
            models.CheckConstraint(condition=~Q(parent=None, is_project=True), name="root_is_no_project"),
        ]

    def __str__(self) -> str:
        return self.path or self.name

    def get_absolute_url(self) -> str:
        return reverse("account", args=[self.pk])

    @classmethod
    def at_path(cls, path: str) -> "Account | None":
        """In any letter case: the account that has this path or, if none does, the newest that once had."""
        if account := cls.objects.filter(path__iexact=path).first():
            return account
        moved = cls.objects.exclude(former_paths=[]).order_by("-id")
        return next((each for each in moved if path.casefold() in map(str.casefold, each.former_paths)), None)

    @property
    def is_root(self) -> bool:
        return self.parent_id is None

    @property
    def lineage_ids(self) -> list[int]:
        return ids_in(self.lineage)

    @property
    def depth(self) -> int:
        return len(self.lineage_ids) - 1

    @property
    def tree_order(self) -> list[str]:
        """A key that sorts each account after its parent, and siblings by name."""
        return self.path.casefold().split("/")

    @property
    def colour(self) -> int:
        """Which of the stylesheet's series it is drawn in: that of its ancestor at the top of the tree."""
        return self.lineage_ids[:2][-1] % COLOURS


def ids_in(lineage: str) -> list[int]:
    return [int(part) for part in lineage.strip("/").split("/")]


class Membership(models.Model):
    class Role(models.TextChoices):
        MEMBER = "member"
        MANAGER = "manager"

    account = models.ForeignKey(Account, models.CASCADE, related_name="memberships")
    user = models.ForeignKey(User, models.CASCADE, related_name="memberships")
    role = models.CharField(max_length=10, choices=Role, default=Role.MEMBER)
    # The project of this person's jobs that name none, as a plain sbatch may not.
    is_default = models.BooleanField(default=False)
    # Whether a group gave this role and, if so, the one to go back to when it ends, or nothing.
    from_group = models.BooleanField(default=False)
    role_by_hand = models.CharField(max_length=10, choices=Role, blank=True)

    class Meta:
        constraints = [
            models.UniqueConstraint(fields=["account", "user"], name="one_role_per_account"),
            models.UniqueConstraint(
                fields=["user"], condition=Q(is_default=True), name="one_default_project"
            ),
        ]

    def __str__(self) -> str:
        return f"{self.user}, {self.role} of {self.account}"
