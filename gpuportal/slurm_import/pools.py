"""Which partitions become clusters, and in which pools."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import chain, count

from budgets.models import Pool
from gpuportal.core.errors import Refused
from gpuportal.lab_file import description
from scheduling.associations.overlap import remedy
from scheduling.backends.slurm import KIND
from scheduling.backends.slurm.accounts.partitions import Partition
from scheduling.models import Cluster

from .choices import Choices
from .notes import Notes

LONGEST_SLUG = 36


@dataclass(frozen=True)
class ProposedPool:
    described: description.Pool
    partitions: Sequence[Partition]
    stored: Pool | None

    @property
    def gpus(self) -> int:
        return self.stored.gpus if self.stored else sum(each.gpus.total() for each in self.partitions)


def choose_partitions(
    partitions: Sequence[Partition], named: Sequence[str], stored: Sequence[Cluster], notes: Notes
) -> list[Partition]:
    """No two that share a node, since each would give out its GPUs."""
    with_gpus = {each.name: each for each in partitions if each.nodes}
    if not with_gpus:
        raise Refused("No partition of this Slurm has a node with GPUs.")
    if unknown := [name for name in named if name not in with_gpus]:
        message = f"No partition named {unknown[0][:60]} has GPUs. These do: {', '.join(with_gpus)}."
        raise Refused(message, field="partitions")
    present = {cluster.options["partition"]: cluster for cluster in stored}

    def preference(each: Partition) -> tuple[object, ...]:
        is_mixed = len(each.gpus) > 1
        return (
            each.name not in present,
            each.name not in named,
            not each.is_hooked,
            is_mixed,
            -each.gpus.total(),
            not each.is_default,
        )

    chosen: list[Partition] = []
    for each in sorted(with_gpus.values(), key=preference):
        other = next((other.name for other in chosen if other.nodes & each.nodes), "")
        if other and each.name in named and each.name not in present:
            advice = remedy(present[other], each.name) if other in present else "Name one of them."
            message = f"{each.name} and {other} share nodes, so only one can be a cluster. {advice}"
            raise Refused(message, field="partitions")
        if other and each.name not in present:
            reason = (
                f"Partitions left out, as they share nodes with {other}, where their jobs are outside work"
            )
            notes.add(reason, each.name)
        elif each.name in {*present, *named} or not (present or named):
            chosen.append(each)
        else:
            notes.add("Partitions left out until you name them", each.name)
    _note_hardware(partitions, [each for each in chosen if each.name not in present], notes)
    return chosen


def _note_hardware(partitions: Sequence[Partition], new: Sequence[Partition], notes: Notes) -> None:
    for each in partitions:
        if not each.nodes:
            notes.add("Partitions left to Slurm, as they have no GPUs", each.name)
    for each in new:
        if len(each.gpus) > 1:
            types = " and ".join(sorted(name or "untyped" for name in each.gpus))
            notes.add("Mixed GPUs, which a pool budgets alike", f"{each.name} has {types}")


def propose_pools(
    partitions: Sequence[Partition], stored: Sequence[Cluster], choices: Choices
) -> list[ProposedPool]:
    """New partitions with the same one type of GPU share a pool. Any other has its own."""
    present = {cluster.options["partition"]: cluster for cluster in stored}
    pool_names = {name.casefold() for name in Pool.objects.values_list("name", flat=True)}
    cluster_names = {name.casefold() for name in Cluster.objects.values_list("name", flat=True)}
    # By a stored pool, or by what the new one holds and is called after.
    members: dict[Pool | tuple[str, str], list[Partition]] = {}
    for each in partitions:
        gpu_type = next(iter(each.gpus)) if len(each.gpus) == 1 else ""
        new = ("type", gpu_type) if gpu_type else ("partition", each.name)
        members.setdefault(present[each.name].pool if each.name in present else new, []).append(each)

    def cluster(partition: Partition) -> description.Cluster:
        known = present.get(partition.name)
        return description.Cluster(
            known.name if known else _free_slug(partition.name, cluster_names),
            KIND.name,
            choices.cluster_options | {"partition": partition.name},
            governed=True
            if choices.govern and partition.name in (choices.partitions or [partition.name])
            else None,
        )

    proposed = []
    for key, own in members.items():
        clusters = [cluster(each) for each in own]
        if isinstance(key, Pool):
            proposed.append(ProposedPool(description.Pool(key.name, clusters=clusters), own, key))
        else:
            name, gpus = _free_slug(key[1], pool_names), sum(each.gpus.total() for each in own)
            proposed.append(ProposedPool(description.Pool(name, gpus, clusters=clusters), own, None))
    return proposed


def _free_slug(name: str, taken: set[str]) -> str:
    wanted = re.sub(r"[^a-z0-9_-]", "-", name.lower())[:LONGEST_SLUG]
    slug = next(each for each in chain([wanted], (f"{wanted}-{n}" for n in count(2))) if each not in taken)
    taken.add(slug)
    return slug
