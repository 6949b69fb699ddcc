"""From Slurm's fair shares to the first allocations."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction

from budgets.accounting.periods import Period
from gpuportal.lab_file import description
from scheduling.backends.slurm.accounts.associations import Associations
from scheduling.backends.slurm.accounts.partitions import Partition

from .notes import Notes
from .pools import ProposedPool
from .tree import Tree

# Weights are counted in these parts of a GPU, and rounded down, so that children always fit their parent.
PARTS = 10_000


def first_allocations(
    slurm: Associations, tree: Tree, pool: ProposedPool, period: Period, notes: Notes
) -> list[description.Allocation]:
    """Only in a pool that has never had one. After that, budgets are the managers' affair."""
    name = pool.described.name
    if pool.stored and pool.stored.allocations.exists():
        for project in tree.projects.values():
            if not project.stored:
                notes.add(f"No hours in {name} until a manager grants some", project.path)
        return []

    fractions: dict[str, Fraction] = dict.fromkeys(tree.projects, Fraction(0))
    all_gpus = sum(partition.gpus.total() for partition in pool.partitions)
    for partition in pool.partitions:
        for account, fraction in _Division(slurm, tree, partition).divide(tree.top, Fraction(1)):
            fractions[account] += fraction * partition.gpus.total() / all_gpus

    parts: Counter[str] = Counter()
    for account, project in tree.projects.items():
        if not (own := int(fractions[account] * pool.gpus * PARTS)):
            notes.add(f"No hours in {name}, for lack of shares or of users who may run there", project.path)
            continue
        names = project.path.split("/")
        parts.update({"/".join(names[: depth + 1]): own for depth in range(len(names))})
    return [
        description.Allocation(path, name, period.first_day, period.last_day, count / PARTS)
        for path, count in sorted(parts.items())
    ]


class _Division:
    """Divides one partition among the projects. Those that cannot run there do not count."""

    def __init__(self, slurm: Associations, tree: Tree, partition: Partition) -> None:
        self._children = slurm.children()
        # By Slurm account. A user with Fairshare=parent counts as one share.
        self._user_shares: dict[str, int] = {}
        self._used: set[str] = set()
        for name in tree.projects:
            account, lineage = slurm.accounts[name], [name, *slurm.above(name)]
            users = set(account.users_in([partition.name])) - slurm.system_users
            if users and partition.admits(lineage):
                shares = [account.user_shares[user] for user in users]
                self._user_shares[name] = sum(1 if each is None else each for each in shares)
                self._used.update(lineage)

    def divide(self, name: str, fraction: Fraction) -> Iterator[tuple[str, Fraction]]:
        """Each project's part of what this account has, by Slurm account."""
        rivals = list(self._rivals(name))
        total = sum(shares for *_, shares in rivals)
        for account, is_its_users, shares in rivals:
            # Where all have none, none has less than another.
            part = fraction * shares / total if total else fraction / len(rivals)
            yield from [(account, part)] if is_its_users else self.divide(account, part)

    def _rivals(self, name: str) -> Iterator[tuple[str, bool, int]]:
        """An account, whether only its own users are meant, and their shares."""
        if name in self._user_shares:
            yield name, True, self._user_shares[name]
        for child in self._children.get(name, ()):
            if child.shares is None:  # Fairshare=parent: what it holds competes one level up
                yield from self._rivals(child.name)
            elif child.name in self._used:
                yield child.name, False, child.shares
