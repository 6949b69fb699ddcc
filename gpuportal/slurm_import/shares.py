"""From Slurm's fair shares to the first allocations."""

from collections import Counter
from collections.abc import Iterator
from fractions import Fraction
from functools import cache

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
        for account, fraction in _fractions(slurm, tree, partition):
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


def _fractions(slurm: Associations, tree: Tree, partition: Partition) -> Iterator[tuple[str, Fraction]]:
    """Each project's part of a partition, by Slurm account. Those that cannot run there do not count."""
    children = slurm.children()

    @cache
    def users(name: str) -> set[str]:
        if name not in tree.projects or not partition.admits([name, *slurm.above(name)]):
            return set()
        return set(slurm.accounts[name].users_in([partition.name])) - slurm.system_users

    @cache
    def is_used(name: str) -> bool:
        return bool(users(name)) or any(is_used(child.name) for child in children.get(name, ()))

    def rivals(name: str) -> Iterator[tuple[str, bool, int]]:
        """Who divides an account's part: an account, whether only its own users are meant, and the shares."""
        own = [slurm.accounts[name].user_shares[user] for user in users(name)]
        if own:
            yield name, True, sum(1 if shares is None else shares for shares in own)
        for child in children.get(name, ()):
            if child.shares is None:  # Fairshare=parent: what it holds competes one level up
                yield from rivals(child.name)
            elif is_used(child.name):
                yield child.name, False, child.shares

    def divide(name: str, fraction: Fraction) -> Iterator[tuple[str, Fraction]]:
        found = list(rivals(name))
        total = sum(shares for *_, shares in found)
        for account, is_users, shares in found:
            # Where all have none, none has less than another.
            part = fraction * shares / total if total else fraction / len(found)
            yield from [(account, part)] if is_users else divide(account, part)

    return divide(tree.top, Fraction(1))
