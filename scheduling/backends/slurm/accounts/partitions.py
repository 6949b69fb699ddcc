"""All of a cluster's partitions, with their GPUs."""

import re
from collections import Counter
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field

from scheduling.backends.slurm.checks import hook_governs
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.config import Config
from scheduling.backends.slurm.reading import fields


@dataclass
class Partition:
    name: str
    is_default: bool = False
    # Only those with GPUs.
    nodes: set[str] = field(default_factory=set)
    # By type, which is empty where Slurm was told none.
    gpus: Counter[str] = field(default_factory=Counter)
    # AllowAccounts, or None for all, and DenyAccounts.
    allowed: set[str] | None = None
    denied: set[str] = field(default_factory=set)
    # job_submit.lua governs it. See `mark_hooked`.
    is_hooked: bool = False

    def admits(self, lineage: Collection[str]) -> bool:
        """Given an account and those above it."""
        return (
            self.denied.isdisjoint(lineage) if self.allowed is None else not self.allowed.isdisjoint(lineage)
        )


def read_partitions(commands: Commands) -> list[Partition]:
    return parse_partitions(
        commands.text("sinfo", "--all", "--noheader", "--Node", "--format=%P|%N|%G"),
        commands.text("scontrol", "--all", "--oneliner", "show", "partitions"),
    )


def mark_hooked(commands: Commands, partitions: Sequence[Partition]) -> None:
    """It takes one sbatch for each, so only those that share nodes are asked about."""
    uses = Counter(node for each in partitions for node in each.nodes)
    rivals = [each for each in partitions if any(uses[node] > 1 for node in each.nodes)]
    if rivals and Config.read(commands).mentions("JobSubmitPlugins", "lua"):
        for each in rivals:
            each.is_hooked = hook_governs(commands, each.name)


def parse_partitions(nodes: str, settings: str) -> list[Partition]:
    found: dict[str, Partition] = {}
    for line in dict.fromkeys(nodes.splitlines()):
        marked, node, gres = line.split("|")
        # sinfo marks the default with a star.
        name = marked.removesuffix("*")
        partition = found.setdefault(name, Partition(name, is_default=name != marked))
        for gpu_type, count in fields.gpus_by_type(gres):
            partition.nodes.add(node)
            partition.gpus[gpu_type] += count
    rules = re.findall(r"^PartitionName=(\S+) .*?\b(Allow|Deny)Accounts=(\S+)", settings, re.MULTILINE)
    for name, verb, accounts in rules:
        if name in found and verb == "Deny":
            found[name].denied = set(accounts.lower().split(","))
        elif name in found and accounts != "ALL":
            found[name].allowed = set(accounts.lower().split(","))
    return sorted(found.values(), key=lambda partition: partition.name)
