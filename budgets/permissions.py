"""Who may do what to an account. Everyone who is signed in may look."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from django.db.models import Q, QuerySet

from gpuportal.core.models import User

from .models import Account, Deputy, Membership, Request, ids_in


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
    """Everyone who may decide one request, and the account whose managers it went to first."""

    account: Account | None
    people: list[User]
    # Why each may who is not one of those managers, such as "as deputy for Max".
    capacities: dict[int, str] = field(default_factory=dict)

    def capacity_of(self, person: User) -> str:
        return self.capacities.get(person.pk, "")


class _Ask(NamedTuple):
    """All of a request that says who decides it."""

    down_to_parent: list[int]
    requester: int
    # The account that would get the hours, if that is known.
    child: int | None = None
    is_proposal: bool = False
    escalated_to: int | None = None

    @classmethod
    def of(cls, request: Request) -> "_Ask":
        is_proposal, lineage = bool(request.new_project), request.parent.lineage_ids
        return cls(lineage, request.requester_id, request.account_id, is_proposal, request.escalated_to_id)


class _Seat(NamedTuple):
    """A manager of an account, or a deputy in the place of one."""

    account: int
    manager: int


class _Roll:
    """Who manages each account, and who stands in for whom today. It holds only ids."""

    def __init__(self, memberships: Iterable[tuple[int, int]]) -> None:
        self.managers: dict[int, list[int]] = defaultdict(list)
        for account_id, user_id in memberships:
            self.managers[account_id].append(user_id)
        # By manager, and then by deputy: the accounts that the deputy is in, or is below.
        self.deputies: dict[int, dict[int, set[int]]] = defaultdict(dict)
        acting = Deputy.objects.acting().order_by("id")
        for manager, deputy, lineage in acting.values_list(
            "manager", "user", "user__memberships__account__lineage"
        ):
            self.deputies[manager].setdefault(deputy, set()).update(ids_in(lineage) if lineage else ())

    def levels(self, ask: _Ask) -> list[tuple[int, list[int]]]:
        """Upwards from the parent, each account that has managers and is not managed by the requester."""
        root, *between = ask.down_to_parent
        levels = [
            (ancestor, self.managers[ancestor])
            for ancestor in reversed(between)
            if self.managers[ancestor] and ask.requester not in self.managers[ancestor]
        ]
        if others := [manager for manager in self.managers[root] if manager != ask.requester]:
            return [*levels, (root, others)]
        # Above a sole root manager there is nobody to ask.
        return levels or [(root, self.managers[root])]

    def seats(self, ask: _Ask) -> dict[int, _Seat]:
        """By person: the first level's managers, those of the levels that it has gone up to, and deputies."""
        path = ask.down_to_parent
        gone_up_to = path[path.index(ask.escalated_to) :] if ask.escalated_to in path else []
        first, *above = self.levels(ask)
        seats: dict[int, _Seat] = {}
        for account_id, managers in [first, *(level for level in above if level[0] in gone_up_to)]:
            for manager in managers:
                seats.setdefault(manager, _Seat(account_id, manager))
        # Approving a proposal makes its requester a manager, which no deputy may do.
        for seat in [] if ask.is_proposal else list(seats.values()):
            for deputy, inside in self.deputies[seat.manager].items():
                if deputy != ask.requester and ask.child not in inside:
                    seats.setdefault(deputy, seat)
        return seats


class Managers:
    """Every account's managers and their deputies, read once, so that a list of requests costs no more."""

    def __init__(self) -> None:
        memberships = list(_active_managers().select_related("user", "account").order_by("user__username"))
        self._roll = _Roll((each.account_id, each.user_id) for each in memberships)
        self._accounts = {each.account_id: each.account for each in memberships}
        self._people = {each.user_id: each.user for each in memberships}
        self._people |= User.objects.in_bulk({pk for named in self._roll.deputies.values() for pk in named})

    def deciding(self, parent: Account, requester: User, *, child: Account | None = None) -> Deciders:
        """For what is not a request. No deputy decides for a `child` that they are in."""
        return self._deciders(_Ask(parent.lineage_ids, requester.pk, child.pk if child else None))

    def deciding_on(self, request: Request) -> Deciders:
        return self._deciders(_Ask.of(request))

    def next_level(self, request: Request) -> Account | None:
        """The nearest account above that has a manager who cannot decide it yet."""
        ask = _Ask.of(request)
        seats = self._roll.seats(ask)
        above = (pk for pk, managers in self._roll.levels(ask) if not seats.keys() >= set(managers))
        return next((self._accounts[pk] for pk in above), None)

    def _deciders(self, ask: _Ask) -> Deciders:
        first, seats, capacities = self._roll.levels(ask)[0][0], self._roll.seats(ask), {}
        for person, seat in seats.items():
            if person != seat.manager:
                capacities[person] = f"as deputy for {self._people[seat.manager]}"
            elif seat.account != first:
                capacities[person] = f"for {self._accounts[seat.account]}, since it was overdue"
        return Deciders(self._accounts.get(first), [self._people[person] for person in seats], capacities)


def _active_managers() -> QuerySet[Membership]:
    return Membership.objects.filter(role=Membership.Role.MANAGER, user__is_active=True)


def deciders_of(request: Request) -> Deciders:
    return Managers().deciding_on(request)


def decides_any(user: User) -> bool:
    """Manages a group, or is today the deputy of someone who does."""
    stood_in_for = Deputy.objects.acting().filter(user=user).values("manager")
    theirs = Membership.objects.filter(Q(user=user) | Q(user__in=stood_in_for), role=Membership.Role.MANAGER)
    return theirs.filter(account__is_project=False).exists()


def inbox(user: User) -> list[Request]:
    """The requests that wait for this person's decision, oldest first."""
    return list(inbox_rows(user))


def inbox_rows(user: User) -> QuerySet[Request]:
    waiting = Request.objects.filter(pk__in=inbox_ids(user)).order_by("id")
    return waiting.select_related("account__parent", "pool", "requester")


def inbox_ids(user: User) -> list[int]:
    """Every page counts these, so no more is read of a request than says who decides it."""
    if not decides_any(user):
        return []
    roll, found = _Roll(_active_managers().values_list("account", "user")), []
    pending = Request.objects.filter(state=Request.State.PENDING)
    for request_id, new_project, lineage, requester, escalated_to in pending.values_list(
        "id", "new_project", "account__lineage", "requester", "escalated_to"
    ):
        path = ids_in(lineage)
        ask = _Ask(path if new_project else path[:-1], requester, path[-1], bool(new_project), escalated_to)
        if user.pk in roll.seats(ask):
            found.append(request_id)
    return found
