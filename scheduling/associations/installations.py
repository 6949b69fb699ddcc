"""The Slurm installations behind the portal's clusters. All partitions of one share its accounts."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from scheduling.backends.slurm import KIND
from scheduling.backends.slurm.commands import Commands
from scheduling.models import Cluster


@dataclass(frozen=True)
class Installation:
    # Those of each of its clusters.
    options: Sequence[Mapping[str, Any]]
    is_governed: bool = False

    @property
    def commands(self) -> Commands:
        return Commands(self.options[0]["slurm_conf"], self.options[0].get("bin_dir", ""))

    @property
    def partitions(self) -> list[str]:
        return sorted({options["partition"] for options in self.options})

    @property
    def may_write(self) -> bool:
        return any(options.get("write_associations") for options in self.options)


def slurm_clusters() -> dict[str, list[Cluster]]:
    """By the path of their slurm.conf."""
    found = defaultdict(list)
    for cluster in Cluster.objects.filter(backend=KIND.name).order_by("name"):
        found[cluster.options["slurm_conf"]].append(cluster)
    return dict(found)


def installation_of(clusters: Sequence[Cluster]) -> Installation:
    return Installation([each.options for each in clusters], any(each.is_governed for each in clusters))
