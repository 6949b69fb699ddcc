"""The shape of the tree. An account is archived, and never deleted."""

from functools import partial

from budgets.models import Account
from budgets.services import accounts
from gpuportal.core.changes import check_fields
from gpuportal.core.errors import Refused
from gpuportal.core.lib.tables import quoted
from gpuportal.core.models import User
from gpuportal.lab_file import description
from gpuportal.lab_file.changes import Section

from .comparison import Comparison
from .engine_accounts import compare_engine_account

USUAL_NAME = "Lab"


def compare_tree(comparison: Comparison) -> None:
    with comparison.about("The lab", ""):
        _compare_root(comparison)
    wanted = sorted(comparison.lab.accounts, key=lambda account: account.path.casefold().split("/"))
    matching, seen = _Matching(comparison), set()
    parents = {account.path.casefold().rpartition("/")[0] for account in wanted}
    for account in wanted:
        with comparison.about(account.path or "The lab", account.place):
            if (key := account.path.casefold()) in seen:
                raise Refused("It is listed twice.")
            seen.add(key)
            if key:
                _compare_account(comparison, matching, account, has_children=key in parents)
            compare_engine_account(comparison, account)


def archive_left_out(comparison: Comparison) -> None:
    if not comparison.lab.accounts:
        return
    staying = set(comparison.named_accounts)
    # From the bottom up, so that an account stays if anything in it does.
    for account in reversed(comparison.stored_accounts):
        if account.parent_id is None or account.archived_at:
            continue
        if account.pk not in staying:
            comparison.left_out(Section.TREE, account, "archive", partial(_archive, account))
        elif account.pk not in comparison.moved_accounts:
            staying.add(account.parent_id)


class _Matching:
    """Finds the stored account that a described one means."""

    def __init__(self, comparison: Comparison) -> None:
        stored = comparison.stored_accounts
        self._by_path = {account.path.casefold(): account for account in stored}
        self._by_parent = {(account.parent_id, account.name.casefold()): account for account in stored}
        described = {account.path.casefold() for account in comparison.lab.accounts}
        self._by_former_path = {
            path.casefold(): account
            for account in sorted(stored, key=lambda account: account.pk)
            if account.path.casefold() not in described
            for path in account.former_paths
        }

    def child(self, parent: Account, name: str) -> Account | None:
        return self._by_parent.get((parent.pk, name.casefold())) if parent.pk else None

    def at(self, path: str) -> Account | None:
        return self._by_path.get(path.strip("/").casefold())

    def once_at(self, path: str) -> Account | None:
        return self._by_former_path.get(path.casefold())


def _compare_root(comparison: Comparison) -> None:
    name, root = comparison.lab.name, comparison.accounts.get("")
    if root is None and (name or comparison.lab.accounts):
        root = comparison.accounts[""] = Account(name=name or USUAL_NAME)
        comparison.add(Section.TREE, root, "the lab", partial(_create_root, root))
    elif root and name and name != root.name:
        comparison.change(Section.TREE, root, f"rename to {name}", partial(_rename, root, name))


def _compare_account(
    comparison: Comparison, matching: _Matching, wanted: description.Account, *, has_children: bool
) -> None:
    key, (above, _, name) = wanted.path.casefold(), wanted.path.rpartition("/")
    if (parent := comparison.accounts.get(above.casefold())) is None:
        raise Refused(f"There is no account {quoted(above)} to put it in.")
    comparison.named_accounts.add(parent.pk)

    account = matching.child(parent, name)
    if wanted.was and (former := matching.at(wanted.was)) and account in (None, former):
        _relocate(comparison, account := former, parent, wanted.path)
    elif not account and (account := matching.once_at(wanted.path)):
        comparison.note(f"{wanted.path} is now {account}, and stays there.")
    if account is None:
        is_project = not has_children if wanted.is_project is None else wanted.is_project
        account = Account(name=name, path=wanted.path, is_project=is_project, archived_at=parent.archived_at)
        comparison.accounts[key] = account
        check_fields(account, but=["parent"])
        if wanted.was and comparison.stored_accounts:
            raise Refused(f"There is no account {quoted(wanted.was)} to rename or move.", field="was")
        if not parent.archived_at:
            comparison.add(Section.TREE, account, _kind(is_project), partial(_create, account, parent))
        return

    comparison.accounts[key] = account
    if account.pk in comparison.named_accounts:
        raise Refused(f"This is {account}, which is listed already.")
    comparison.named_accounts.add(account.pk)
    if account.archived_at:
        comparison.note(f"{account} is archived, and stays as it is.")
    elif wanted.is_project not in (None, account.is_project):
        raise Refused(
            f"It is a {_kind(account.is_project)}, and cannot become a {_kind(not account.is_project)}."
        )


def _relocate(comparison: Comparison, account: Account, parent: Account, path: str) -> None:
    name = path.rpartition("/")[2]
    if name != account.name:
        comparison.change(Section.TREE, account, f"rename to {name}", partial(_rename, account, name))
    if parent.pk != account.parent_id:
        comparison.moved_accounts.add(account.pk)
        comparison.change(Section.TREE, account, f"move to {path}", partial(_move, account, parent))


def _kind(is_project: bool) -> str:
    return "project" if is_project else "group"


def _create_root(root: Account, actor: User) -> None:
    root.pk = accounts.create_root(actor=actor, name=root.name).pk
    root.refresh_from_db()


def _create(account: Account, parent: Account, actor: User) -> None:
    """A starter is a change of its own, so that the difference shows it."""
    made = accounts.create_account(
        actor=actor, parent=parent, name=account.name, is_project=account.is_project, with_starter=False
    )
    account.pk = made.pk
    account.refresh_from_db()


def _rename(account: Account, name: str, actor: User) -> None:
    accounts.rename_account(actor=actor, account=account, name=name)


def _move(account: Account, parent: Account, actor: User) -> None:
    accounts.move_account(actor=actor, account=account, parent=parent)


def _archive(account: Account, actor: User) -> None:
    accounts.archive_account(actor=actor, account=account)
