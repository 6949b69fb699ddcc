"""Who may do what to an account. Everyone who is signed in may look."""

from collections import defaultdict
from dataclasses import dataclass

from django.db.models import QuerySet

from gpuportal.core.models import User

from .models import Account, Membership, Request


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
        self._of: dict[int, list[Membership]] = defaultdict(list)
        memberships = Membership.objects.filter(role=Membership.Role.MANAGER, user__is_active=True)
        for membership in memberships.select_related("user", "account").order_by("user__username"):
            self._of[membership.account_id].append(membership)

    def deciding(self, parent: Account, requester: User) -> Deciders:
        """The parent's managers, or the nearest ones above if the requester is one or there are none."""
        root, *between = parent.lineage_ids
        for ancestor in reversed(between):
            people = [membership.user for membership in self._of[ancestor]]
            if people and requester not in people:
                return Deciders(self._of[ancestor][0].account, people)

        at_root = self._of[root]
        others = [membership.user for membership in at_root if membership.user != requester]
        # Above a sole root manager there is nobody to ask.
        return Deciders(at_root[0].account, others or [requester]) if at_root else Deciders(None, [])


def deciders_of(request: Request) -> Deciders:
    return Managers().deciding(request.parent, request.requester)


def inbox(user: User) -> list[Request]:
    """The requests that wait for this person's decision, oldest first."""
    if not manages_any(user):
        return []
    managers = Managers()
    pending = Request.objects.filter(state=Request.State.PENDING).order_by("id")
    return [
        request
        for request in pending.select_related("account__parent", "pool", "requester")
        if user in managers.deciding(request.parent, request.requester).people
    ]
