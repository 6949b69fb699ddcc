"""Choosing what Slurm calls an account."""

from django.db import transaction

from budgets.locking import lock_tree
from budgets.models import Account
from gpuportal.core import audit
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Conflict, Refused, require
from gpuportal.core.models import User


@transaction.atomic
def set_engine_account(*, actor: User, account: Account, engine_account: str) -> Account:
    """Tie an account to one of Slurm's, whose limits its jobs then count against."""
    require(actor.is_superuser, "Only an administrator can choose a Slurm account.")
    lock_tree()
    account = Account.objects.get(pk=account.pk)
    old, account.engine_account = account.engine_account, engine_account.strip().lower()
    if not account.engine_account:
        raise Refused("Give the name of a Slurm account.", field="engine_account")
    alike = Account.objects.filter(engine_account=account.engine_account, is_project=account.is_project)
    if other := alike.exclude(pk=account.pk).first():
        raise Conflict(
            f"{other} already has the Slurm account {other.engine_account}.", field="engine_account"
        )
    save_valid(account)
    audit.record("account.set_engine_account", account, actor=actor, old=old, new=account.engine_account)
    return account
