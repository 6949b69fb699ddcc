"""What Slurm calls each described account."""

from budgets.services.engine_accounts import set_engine_account
from gpuportal.core.models import User
from gpuportal.lab_file import description
from gpuportal.lab_file.changes import Section

from .comparison import Comparison


def compare_engine_account(comparison: Comparison, wanted: description.Account) -> None:
    """Call it straight after the account itself is compared. Its creation is then the last change."""
    account, name = comparison.accounts[wanted.path.casefold()], (wanted.engine_account or "").lower()
    if not name or account.archived_at or name == account.engine_account:
        return

    def make(actor: User) -> None:
        set_engine_account(actor=actor, account=account, engine_account=name)

    if account.pk:
        comparison.change(Section.TREE, account, f"Slurm account {account.engine_account} → {name}", make)
        return
    # A new account and its name are one line.
    creation = comparison.difference.changes.pop()

    def create(actor: User) -> None:
        creation.make(actor)
        make(actor)

    detail = creation.detail if name == account.name else f"{creation.detail}, Slurm account {name}"
    comparison.add(Section.TREE, account, detail, create)
