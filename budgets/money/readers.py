"""Who may read and set what. Prices and costs are open to all, and codes and statements are not."""

from functools import cached_property

from django.db.models import Q, QuerySet

from budgets import permissions
from budgets.models import Account, Membership, Request
from gpuportal.core.models import User


class Reader:
    """An account's codes and statements are for its people, the managers above it, and administrators.

    The person's roles are read once, so that a list costs one query.
    """

    def __init__(self, user: User) -> None:
        self.user = user

    @cached_property
    def _own(self) -> list[int]:
        # A group has only managers, so all that is below any of these is the person's to read.
        return list(Membership.objects.filter(user=self.user).values_list("account", flat=True))

    @cached_property
    def _inbox(self) -> set[int]:
        return set(permissions.inbox_ids(self.user))

    def may_read(self, account: Account) -> bool:
        return self.user.is_superuser or not set(self._own).isdisjoint(account.lineage_ids)

    def may_read_code_of(self, request: Request) -> bool:
        """Its requester and whoever decides it, such as a deputy, need not be in its account or above."""
        is_party = request.requester_id == self.user.pk or self.may_read(request.account)
        return is_party or request.pk in self._inbox

    def accounts(self) -> QuerySet[Account]:
        if self.user.is_superuser:
            return Account.objects.all()
        below = "/({})/".format("|".join(map(str, self._own)))
        return Account.objects.filter(Q(lineage__regex=below) if self._own else Q(pk=None))

    def highest_account(self) -> Account | None:
        """Whose statement they see if they name none."""
        own = Q(parent=None) if self.user.is_superuser else Q(pk__in=self._own)
        return min(
            Account.objects.filter(own),
            key=lambda account: (bool(account.archived_at), account.depth, account.tree_order),
            default=None,
        )


def may_set_code(user: User, account: Account) -> bool:
    """Not the account's own people, who could otherwise bill any grant once their request is approved."""
    return account.parent is not None and permissions.may_organise(user, account.parent)
