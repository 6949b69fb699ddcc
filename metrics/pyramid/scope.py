"""Which work a report on an account is about."""

import json
from collections.abc import Collection
from contextlib import suppress

from budgets.models import Account
from gpuportal.core.errors import Refused
from scheduling.intake.attribution import Directory


def accounts_in(account: Account | None) -> list[Account]:
    """It and all below it today, in the order of the tree. No account means the whole lab."""
    below = Account.objects.filter(lineage__startswith=account.lineage if account else "")
    return sorted(below, key=lambda each: each.tree_order)


def outside_keys_in(accounts: Collection[Account], keys: Collection[str]) -> set[str]:
    """Of the keys that `Sums` has for outside work, those that mean one of the accounts."""
    names = {key: json.loads(key) for key in keys}
    directory, ids = Directory({owner for owner, _ in names.values()}), {account.pk for account in accounts}
    found = set()
    for key, (owner, account_name) in names.items():
        with suppress(Refused):
            if directory.project(directory.person(owner), account_name).pk in ids:
                found.add(key)
    return found
