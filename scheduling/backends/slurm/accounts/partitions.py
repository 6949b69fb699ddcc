"""All of a cluster's partitions, with their GPUs."""

from collections import Counter
from dataclasses import dataclass, field

from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.reading import fields


@dataclass
class Partition:
    name: str
    is_default: bool = False
    # Only those with GPUs.
    nodes: set[str] = field(default_factory=set)
    # By type, which is empty where Slurm was told none.
    gpus: Counter[str] = field(default_factory=Counter)


def read_partitions(commands: Commands) -> list[Partition]:
    return parse_partitions(commands.text("sinfo", "--all", "--noheader", "--Node", "--format=%P|%N|%G"))


def parse_partitions(text: str) -> list[Partition]:
    found: dict[str, Partition] = {}
    for line in dict.fromkeys(text.splitlines()):
        marked, node, gres = line.split("|")
        # sinfo marks the default with a star.
        name = marked.removesuffix("*")
        partition = found.setdefault(name, Partition(name, is_default=name != marked))
        for gpu_type, count in fields.gpus_by_type(gres):
            partition.nodes.add(node)
            partition.gpus[gpu_type or ""] += count
    return sorted(found.values(), key=lambda partition: partition.name)
