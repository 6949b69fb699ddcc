"""Who may do what to an account. Everyone who is signed in may look."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

from django.db.models import QuerySet

from gpuportal.core.models import User

from .models import Account, Membership, Request, ids_in


def is_member(user: User, account: Account) -> bool:
    """In either role, of this very account."""
    return Membership.objects.filter(user=user, account=account).exists()


def oversees(user: User, account: Account) -> bool:
    """Manages this account or one above it."""
    return _managing(user).filter(account__in=account.lineage_ids).exists()


def may_organise(user: User, account: Account) -> bool:
    """May change its members and the accounts below it."""
    return user.is_superuser or oversees(user, account)


def may_fund(user: User, account: Account) -> bool:
    """May grant to it and cut from it. A manager decides for children only."""
    return _managing(user).filter(account=account.parent_id).exists()


def may_give_up(user: User, account: Account) -> bool:
    """May hand back or lend what it has: its managers, its members if it has none, and whoever funds it."""
    roles = dict(Membership.objects.filter(account=account).values_list("user", "role"))
    highest = Membership.Role.MANAGER if Membership.Role.MANAGER in roles.values() else Membership.Role.MEMBER
    return roles.get(user.pk) == highest or may_fund(user, account)


def is_involved(user: User, account: Account) -> bool:
    """Is in it, or manages an account above it."""
    return is_member(user, account) or oversees(user, account)


def manages(user: User, account: Account) -> bool:
    return _managing(user).filter(account=account).exists()


def managed_groups(user: User) -> QuerySet[Account]:
    return own_accounts(user).filter(pk__in=_managing(user).values("account"), is_project=False)


def people_in(account: Account) -> list[User]:
    return list(User.objects.filter(memberships__account=account, is_active=True))


def manages_any(user: User) -> bool:
    return _managing(user).filter(account__is_project=False).exists()


def own_accounts(user: User) -> QuerySet[Account]:
    return Account.objects.filter(memberships__user=user, archived_at=None).order_by("path")


def own_projects(user: User) -> QuerySet[Account]:
    return own_accounts(user).filter(is_project=True)


def _managing(user: User) -> QuerySet[Membership]:
    return Membership.objects.filter(user=user, role=Membership.Role.MANAGER)


@dataclass(frozen=True)
class Deciders:
    """The managers who may decide one request, and the account that they manage."""

    account: Account | None
    people: list[User]


class Managers:
    """Every account's managers, read once, so that a list of requests costs one query."""

    def __init__(self) -> None:
        memberships = list(_active_managers().select_related("user", "account").order_by("user__username"))
        self._people = {each.user_id: each.user for each in memberships}
        self._accounts = {each.account_id: each.account for each in memberships}
        self._ids = _by_account((each.account_id, each.user_id) for each in memberships)

    def deciding(self, parent: Account, requester: User) -> Deciders:
        account_id, user_ids = _deciding(self._ids, parent.lineage_ids, requester.pk)
        return Deciders(self._accounts.get(account_id), [self._people[user_id] for user_id in user_ids])


def _active_managers() -> QuerySet[Membership]:
    return Membership.objects.filter(role=Membership.Role.MANAGER, user__is_active=True)


def _by_account(memberships: Iterable[tuple[int, int]]) -> dict[int, list[int]]:
    managers = defaultdict(list)
    for account_id, user_id in memberships:
        managers[account_id].append(user_id)
    return managers


def _deciding(
    managers: dict[int, list[int]], down_to_parent: list[int], requester: int
) -> tuple[int, list[int]]:
    """The parent's managers, or the nearest ones above if the requester is one or there are none."""
    root, *between = down_to_parent
    for ancestor in reversed(between):
        if managers[ancestor] and requester not in managers[ancestor]:
            return ancestor, managers[ancestor]
    # Above a sole root manager there is nobody to ask.
    return root, [manager for manager in managers[root] if manager != requester] or managers[root]


def deciders_of(request: Request) -> Deciders:
    return Managers().deciding(request.parent, request.requester)


def inbox(user: User) -> list[Request]:
    """The requests that wait for this person's decision, oldest first."""
    return list(inbox_rows(user))


def inbox_rows(user: User) -> QuerySet[Request]:
    waiting = Request.objects.filter(pk__in=inbox_ids(user)).order_by("id")
    return waiting.select_related("account__parent", "pool", "requester")


def inbox_ids(user: User) -> list[int]:
    """Every page counts these, so no more is read of a request than says who decides it."""
    if not manages_any(user):
        return []
    managers, found = _by_account(_active_managers().values_list("account", "user")), []
    pending = Request.objects.filter(state=Request.State.PENDING)
    for request_id, is_proposal, lineage, requester in pending.values_list(
        "id", "new_project", "account__lineage", "requester"
    ):
        down_to_parent = ids_in(lineage) if is_proposal else ids_in(lineage)[:-1]
        if user.pk in _deciding(managers, down_to_parent, requester)[1]:
            found.append(request_id)
    return found
