"""Where each of Slurm's accounts goes in the tree. One that is there already stays where it is."""

from collections.abc import Collection
from dataclasses import dataclass
from itertools import chain, count

from budgets.models import Account
from gpuportal.core.changes import check_fields
from gpuportal.core.errors import Refused
from scheduling.backends.slurm.accounts.associations import Associations, SlurmAccount

from .history import History
from .notes import Notes

# A group has no members. So those of a Slurm account that also holds accounts get a project of this name.
GENERAL = "general"


@dataclass(frozen=True)
class Place:
    path: str
    is_project: bool
    engine_account: str
    # None if it is still to be made.
    stored: Account | None = None


class Tree:
    """`groups` and `projects` are by Slurm account, and one account can be in both."""

    def __init__(
        self, slurm: Associations, top: str, partitions: Collection[str], history: History, notes: Notes
    ) -> None:
        self._slurm, self._partitions, self._history, self._notes = slurm, partitions, history, notes
        self._children = slurm.children()
        accounts = list(Account.objects.all())
        self._stored = {(each.engine_account, each.is_project): each for each in accounts if not each.is_root}
        # A former path would lead a description to the account that had it.
        self._taken = {path.casefold() for each in accounts for path in (each.path, *each.former_paths)}
        root = Place("", False, top, next((each for each in accounts if each.is_root), None))
        self.top = top
        self.groups: dict[str, Place] = {top: root}
        self.projects: dict[str, Place] = {}
        self._fill(slurm.accounts[top], root)

    def users_of(self, account: SlurmAccount) -> list[str]:
        return [user for user in account.users_in(self._partitions) if user not in self._slurm.system_users]

    def _fill(self, account: SlurmAccount, group: Place) -> None:
        for child in self._children.get(account.name, ()):
            self._add(child, group)
        if self.users_of(account):
            self._add_project(account.name, group, GENERAL)

    def _add(self, account: SlurmAccount, parent: Place) -> None:
        name, children = account.name, self._children.get(account.name, ())
        group, project = self._stored.get((name, False)), self._stored.get((name, True))
        if group and group.archived_at:
            self._notes.add("Left out, as archived in the portal", name)
        elif not (group or project) and (name, False) in self._history.engine_accounts:
            self._notes.add("Left out, as its group was given another Slurm account", name)
        elif not _is_valid(name):
            self._notes.add("Left out, as the portal cannot store such a Slurm account's name", name)
            for child in children:
                self._add(child, parent)
        elif group or (children and not project):
            path = group.path if group else self._free_path(parent, name)
            self.groups[name] = Place(path, False, name, group)
            self._fill(account, self.groups[name])
        else:
            self._add_project(name, parent, name)
            for child in children:
                if not {(child.name, True), (child.name, False)} & self._stored.keys():
                    self._notes.add("Put beside its parent, which is a project in the portal", child.name)
                self._add(child, parent)

    def _add_project(self, engine_account: str, parent: Place, name: str) -> None:
        stored = self._stored.get((engine_account, True))
        if stored and stored.archived_at:
            self._notes.add("Left out, as archived in the portal", engine_account)
        elif not stored and (engine_account, True) in self._history.engine_accounts:
            self._notes.add("Left out, as its project was given another Slurm account", engine_account)
        else:
            path = stored.path if stored else self._free_path(parent, name)
            self.projects[engine_account] = Place(path, True, engine_account, stored)

    def _free_path(self, parent: Place, name: str) -> str:
        # With room for a number.
        wanted = f"{parent.path}/{name.replace('/', '-')[: Account.LONGEST_NAME - 5]}".removeprefix("/")
        paths = chain([wanted], (f"{wanted}-{number}" for number in count(2)))
        path = next(path for path in paths if path.casefold() not in self._taken)
        self._taken.add(path.casefold())
        return path


def _is_valid(name: str) -> bool:
    try:
        check_fields(Account(name="any", engine_account=name), but=["parent"])
    except Refused:
        return False
    return True
