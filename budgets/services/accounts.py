"""The shape of the tree, and who is in it."""

from django.db import transaction

from budgets import engine_accounts, permissions
from budgets.locking import lock_tree
from budgets.models import Account, Allocation, Membership, Pool, Request
from gpuportal import limits
from gpuportal.core import audit, clock
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify

from . import adjusting, charging, moving
from .notifying import ask_deciders
from .standing_grants import grant_starters


@transaction.atomic
def create_root(*, actor: User, name: str) -> Account:
    """Create the lab at the top of the tree, with the administrator as its first manager."""
    require(actor.is_superuser, "Only an administrator can set up the lab.")
    if Account.objects.filter(parent=None).exists():
        raise Conflict("The tree already has its root.")
    root = Account(name=name, engine_account=engine_accounts.ROOT)
    save_valid(root)
    _place(root)
    Membership.objects.create(account=root, user=actor, role=Membership.Role.MANAGER)
    audit.record("account.create", root, actor=actor)
    return root


@transaction.atomic
def create_account(
    *, actor: User, parent: Account, name: str, is_project: bool, with_starter: bool = True
) -> Account:
    lock_tree()
    parent.refresh_from_db()
    require(permissions.may_organise(actor, parent), f"Only a manager of {parent} can add to it.")
    account = Account(name=name, parent=parent, is_project=is_project)
    require_place_in(parent, account)
    taken = set(Account.objects.values_list("engine_account", flat=True))
    account.engine_account = engine_accounts.free_name(f"{parent.path}/{name}".removeprefix("/"), taken)
    save_valid(account)
    _place(account)
    audit.record("account.create", account, actor=actor, is_project=is_project)
    if is_project and with_starter:
        grant_starters(account, actor)
    return account


@transaction.atomic
def move_account(
    *, actor: User, account: Account, parent: Account, with_budget: bool = False, leave_savings: bool = False
) -> Account:
    """Move an account with its allocations, which must fit in the new parent. Past use stays where it was.

    `with_budget` also grants the new parent, which must be a sibling now, what the account brings.
    `leave_savings` first hands back the hours that it has beyond its weight times the time left.
    """
    lock_tree()
    account, parent = Account.objects.get(pk=account.pk), Account.objects.get(pk=parent.pk)
    if account.parent is None or account.pk in parent.lineage_ids:
        raise Refused(f"{account} cannot be moved under itself or an account below it.", field="parent")
    require(
        permissions.may_organise(actor, account.parent) and permissions.may_organise(actor, parent),
        "Only a manager of both the old and the new parent can move an account.",
    )
    if parent == account.parent:
        raise Conflict(f"{account} is already in {parent}.", field="parent")
    require_place_in(parent, account)

    if with_budget and parent.parent_id != account.parent_id:
        raise Refused("Only a group beside the account can be given its budget.", field="with_budget")
    require(
        not with_budget or permissions.may_fund(actor, parent),
        f"Only a manager of {account.parent} can grant.",
    )
    if leave_savings and not permissions.may_give_up(actor, account):
        raise Refused(f"Only those who run {account} can hand back its hours.", field="leave_savings")

    current = list(account.allocations.filter(ends_at__gt=clock.now()).order_by("id"))
    for allocation in current:
        reason = f"{account} was moved, and a loan is between accounts of one parent."
        adjusting.end_loans(allocation, clock.now(), actor, reason)
        if leave_savings:
            moving.leave_savings(actor, allocation)
    old_parent, old_path, below = account.parent, account.path, _below(account)
    account.parent = parent
    account.save(update_fields=["parent"])
    _place(account)
    for descendant in below:
        _place(descendant)
    for pool in Pool.objects.all():
        moving.rehome(actor, account, old_parent, pool, fund_new_parent=with_budget)
        pool.refresh_from_db()
        charging.restart_intervals_under(account, pool)
    audit.record("account.move", account, actor=actor, old=old_path, new=account.path)
    told = [account, *below, old_parent, parent]
    _tell(told, actor, f"moved {old_path} from {old_parent} to {parent}. Its path is now {account}", account)
    for request in account.requests.filter(state=Request.State.PENDING, new_project=""):
        ask_deciders(request)
    return account


@transaction.atomic
def rename_account(*, actor: User, account: Account, name: str) -> Account:
    """Rename an account. Its old path keeps working, as do those of the accounts below it."""
    lock_tree()
    account = Account.objects.get(pk=account.pk)
    require(permissions.may_organise(actor, account), f"Only a manager of {account} can rename it.")
    if name == account.name:
        return account
    old, account.name = str(account), name
    if account.parent:
        _require_free_name(account.parent, account)
    save_valid(account)
    below = [] if account.is_root else _below(account)
    for each in [account, *below]:
        _place(each)
    audit.record("account.rename", account, actor=actor, old=old, new=str(account))
    _tell([account, *below], actor, f"renamed {old} to {account}", account)
    return account


@transaction.atomic
def archive_account(*, actor: User, account: Account) -> Account:
    """Close an account to new jobs and requests. Its history stays, and still counts in standings."""
    lock_tree()
    account = Account.objects.get(pk=account.pk)
    if account.parent is None:
        raise Refused("The root cannot be archived.")
    require(
        permissions.may_organise(actor, account.parent), f"Only a manager above {account} can archive it."
    )
    if account.archived_at:
        raise Conflict(f"{account} is already archived.")
    if account.children.filter(archived_at=None).exists():
        raise Refused(f"Archive or move the accounts in {account} first.")
    if Allocation.objects.filter(account=account, ends_at__gt=clock.now()).exists():
        raise Refused(f"End the allocations of {account} first.")
    if account.requests.filter(state=Request.State.PENDING).exists():
        raise Refused(f"Decide the requests of {account} first.")
    account.archived_at = clock.now()
    account.save(update_fields=["archived_at"])
    audit.record("account.archive", account, actor=actor)
    _tell([account], actor, f"archived {account}", account)
    return account


@transaction.atomic
def set_member(
    *, actor: User, account: Account, user: User, role: str = Membership.Role.MEMBER
) -> Membership:
    """Add a person to an account, or change their role in it."""
    _require_organiser(actor, account)
    if role not in Membership.Role.values:
        raise Refused("A role is member or manager.", field="role")
    if role == Membership.Role.MEMBER and not account.is_project:
        raise Refused(f"{account} is not a project, so it has managers and no members.", field="role")
    by_hand = {"role": role, "from_group": False, "role_by_hand": ""}
    membership, _ = Membership.objects.update_or_create(account=account, user=user, defaults=by_hand)
    audit.record("account.set_member", account, actor=actor, user=user.username, role=role)
    return membership


@transaction.atomic
def remove_member(*, actor: User, account: Account, user: User) -> None:
    _require_organiser(actor, account)
    removed, _ = account.memberships.filter(user=user).delete()
    if account.is_root and not account.memberships.exists():
        raise Refused(f"{account} needs at least one manager.")
    if removed:
        audit.record("account.remove_member", account, actor=actor, user=user.username)


@transaction.atomic
def choose_default_project(
    *, actor: User, project: Account, person: User | None = None, imported: bool = False
) -> None:
    """Set the project that pays for a person's jobs that name none. The person is the actor, unless given."""
    person = person or actor
    require(person == actor or actor.is_superuser, "Only an administrator can choose for someone else.")
    lock_tree()
    membership = person.memberships.filter(account=project, account__is_project=True)
    who = "You are" if person == actor else f"{person} is"
    require(membership.exists(), f"{who} not in a project named {project}.")
    person.memberships.update(is_default=False)
    membership.update(is_default=True)
    audit.record("account.choose_default", project, actor=actor, user=person.username, imported=imported)


def _require_organiser(actor: User, account: Account) -> None:
    lock_tree()
    require(permissions.may_organise(actor, account), f"Only a manager of {account} can change who is in it.")


def require_place_in(parent: Account, account: Account) -> None:
    if parent.is_project:
        raise Refused(f"{parent} is a project, and a project has no accounts below it.", field="parent")
    if parent.archived_at:
        raise Refused(f"{parent} is archived.", field="parent")
    _require_free_name(parent, account)


def _require_free_name(parent: Account, account: Account) -> None:
    if parent.children.filter(name__iexact=account.name).exclude(pk=account.pk).exists():
        raise Refused(f"{parent} already has an account named {account.name}.", field="name")


def _tell(accounts: list[Account], actor: User, what: str, subject: Account) -> None:
    people = User.objects.filter(memberships__account__in=accounts).exclude(pk=actor.pk)
    notify(people, Notification.Kind.BUDGET_CHANGED, f"{actor} {what}.", link=subject.get_absolute_url())


def _below(account: Account) -> list[Account]:
    """The account's descendants, with parents before their children."""
    subtree = Account.objects.filter(lineage__startswith=account.lineage).exclude(pk=account.pk)
    return sorted(subtree, key=lambda descendant: descendant.depth)


def _place(account: Account) -> None:
    """Update the account's lineage, path and former paths from its parent and name."""
    parent, old_path = account.parent, account.path
    account.lineage = f"{parent.lineage if parent else '/'}{account.pk}/"
    account.path = f"{parent.path}/{account.name}".removeprefix("/") if parent else ""
    paths = dict.fromkeys([*account.former_paths, old_path])
    account.former_paths = [path for path in paths if path not in ("", account.path)]
    if account.depth > limits.TREE_DEPTH:
        raise Refused(f"The tree can be at most {limits.TREE_DEPTH} levels deep.", field="parent")
    account.save(update_fields=["lineage", "path", "former_paths"])
