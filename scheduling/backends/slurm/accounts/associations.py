"""Reading one cluster's associations with sacctmgr. An association lets a user submit to an account."""

import os
import pwd
import re
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field

from scheduling.backends.protocol import BackendError
from scheduling.backends.slurm.checks import promotion, require_conf
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.config import Config

ROOT = "root"
# What a user's association has for a partition when it holds in all of them.
ANY_PARTITION = ""


@dataclass
class SlurmAccount:
    name: str
    # Empty for the root.
    parent: str
    # None for Fairshare=parent.
    shares: int | None = 1
    # By user: the partitions of their associations.
    users: dict[str, set[str]] = field(default_factory=dict)
    user_shares: dict[str, int | None] = field(default_factory=dict)
    # With those of the accounts above it.
    coordinators: set[str] = field(default_factory=set)

    def users_in(self, partitions: Collection[str]) -> list[str]:
        """Those who may use at least one of these."""
        wanted = {ANY_PARTITION, *map(str.lower, partitions)}
        return sorted(user for user, own in self.users.items() if own & wanted)


@dataclass(frozen=True)
class Associations:
    # Slurm's ClusterName. One slurmdbd may serve several.
    cluster: str
    accounts: Mapping[str, SlurmAccount]
    # By user.
    default_accounts: Mapping[str, str] = field(default_factory=dict)
    is_enforced: bool = True
    # root, SlurmUser and the portal's own. They have associations, and are not people of the lab.
    system_users: frozenset[str] = frozenset({"root"})

    def children(self) -> Mapping[str, list[SlurmAccount]]:
        found = defaultdict(list)
        for name in sorted(self.accounts):
            found[self.accounts[name].parent].append(self.accounts[name])
        return found

    def above(self, name: str) -> Iterator[str]:
        """Its parent, and so on up to the root."""
        while name in self.accounts and (name := self.accounts[name].parent):
            yield name


def read_associations(commands: Commands) -> Associations | None:
    """None if Slurm runs without slurmdbd, and so has no accounts."""
    require_conf(commands)
    config = Config.read(commands)
    if not config.has_history:
        return None
    _require_sight(commands, config)
    cluster = config.values["ClusterName"].lower()
    ours = f"cluster={cluster}"
    accounts = parse_accounts(
        _show(commands, "associations", ours, "format=Account,User,ParentName,Partition,Share"),
        _show(commands, "accounts", "withcoord", "format=Account,Coordinators"),
    )
    if ROOT not in accounts:
        raise BackendError(f"slurmdbd has no associations for {cluster}. Run: sacctmgr add cluster {cluster}")
    defaults = _rows(_show(commands, "associations", "onlydefaults", ours, "format=User,Account"), 2)
    system_users = {"root", config.values["SlurmUser"].partition("(")[0], pwd.getpwuid(os.geteuid()).pw_name}
    return Associations(
        cluster,
        accounts,
        {user: account for user, account in defaults if user},
        is_enforced=config.mentions("AccountingStorageEnforce", "associations"),
        system_users=frozenset(system_users),
    )


def why_no_writing(commands: Commands) -> str:
    """How to let the portal's user add associations, or nothing if it may."""
    return promotion(commands, Config.read(commands), "Operator")


def parse_accounts(associations: str, coordinators: str) -> dict[str, SlurmAccount]:
    rows = _rows(associations, 5)
    accounts = {
        name: SlurmAccount(name, parent, _shares(shares))
        for name, user, parent, _, shares in rows
        if not user
    }
    for name, user, _, partition, shares in rows:
        if user and name in accounts:
            accounts[name].users.setdefault(user, set()).add(partition.lower())
            accounts[name].user_shares[user] = _shares(shares)
    for name, users in _rows(coordinators, 2):
        if name in accounts:
            accounts[name].coordinators = set(filter(None, users.split(",")))
    return accounts


def _require_sight(commands: Commands, config: Config) -> None:
    """With PrivateData, sacctmgr shows an ordinary user only their own rows, as if there were no others."""
    if advice := promotion(commands, config, "Operator"):
        # The last is slurmdbd's own.
        private = re.findall(r"^PrivateData += (.*)$", _show(commands, "configuration"), re.MULTILINE)
        if re.search("accounts|users", "".join(private[-1:])):
            raise BackendError(f"PrivateData hides other people's associations from the portal. {advice}")


def _show(commands: Commands, *what: str) -> str:
    return commands.text("sacctmgr", "--noheader", "--parsable2", "show", *what)


def _rows(text: str, width: int) -> list[list[str]]:
    rows = [line.split("|") for line in text.splitlines() if line]
    if odd := next((row for row in rows if len(row) != width), None):
        raise BackendError(f"sacctmgr printed a line that the portal cannot read: {'|'.join(odd)[:200]}")
    return rows


def _shares(text: str) -> int | None:
    return None if text == "parent" else int(text or 1)
