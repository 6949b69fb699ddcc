"""Partitions of one Slurm that share nodes. As two clusters, they would give out each GPU twice."""

from collections.abc import Iterator
from os.path import realpath

from scheduling.backends.protocol import BackendError, Finding, Severity
from scheduling.backends.slurm.accounts.partitions import read_partitions
from scheduling.models import Cluster

from .installations import installation_of, slurm_clusters


def overlaps(cluster: Cluster, severity: Severity = Severity.PROBLEM) -> Iterator[Finding]:
    """One for each other cluster with some of its nodes. It need not be saved.

    Slurm is asked, since a stored node may have left its partition.
    """
    if not cluster.kind.has_sacct:
        return
    own = cluster.options["partition"]
    others = [
        other
        for conf, clusters in slurm_clusters().items()
        for other in clusters
        if realpath(conf) == realpath(cluster.options["slurm_conf"])
        and other.pk != cluster.pk
        and other.options["partition"] != own
    ]
    if not others:
        return
    try:
        nodes = {each.name: each.nodes for each in read_partitions(installation_of([cluster]).commands)}
    except BackendError as error:
        yield Finding(severity, f"Slurm cannot say whether {own} shares nodes with a cluster. {error}")
        return
    for other in others:
        if shared := nodes.get(own, set()) & nodes.get(other.options["partition"], set()):
            text = (
                f"The partition {own} shares nodes, such as {min(shared)}, with the cluster {other}. "
                "Two clusters would count those GPUs twice."
            )
            advice = "Give each node to only one of their partitions." if cluster.pk else remedy(other, own)
            yield Finding(severity, f"{text} {advice}")


def remedy(cluster: Cluster, partition: str) -> str:
    """For someone who wants `partition`, whose nodes `cluster` has."""
    if cluster.runs.exists():
        return f"{cluster} has run jobs and keeps its partition, so first take those nodes out of it."
    return (
        f"To use {partition} instead, change the partition of the cluster {cluster}, "
        "in its Settings or in the lab file."
    )
