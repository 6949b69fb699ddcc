"""Which clusters a submission names, if it lists several of its engine's queues: `sbatch -p h100,a100`."""

from collections.abc import Iterable
from functools import cached_property

from scheduling.backends.protocol import Observation
from scheduling.backends.submissions import Submission
from scheduling.models import Cluster


class Queues:
    """As one cluster sees them. It queries only for a submission that lists several."""

    def __init__(self, cluster: Cluster) -> None:
        self._cluster = cluster

    def clusters_of(self, submission: Submission) -> list[Cluster]:
        """The governed ones, the preferred first."""
        found = [self._by_name[name] for name in submission.queues if name in self._by_name]
        return found if self._cluster in found else [self._cluster]

    def pool_ids_in(self, observation: Observation) -> set[int]:
        waiting = observation.intake.submissions if observation.intake else ()
        submissions: Iterable[Submission | None] = [
            *waiting,
            *(work.submission for work in observation.outside),
        ]
        lists = {each.queues: each for each in submissions if each and each.queues}
        return {cluster.pool_id for each in lists.values() for cluster in self.clusters_of(each)}

    @cached_property
    def _by_name(self) -> dict[str, Cluster]:
        own = self._cluster
        governed = Cluster.objects.filter(backend=own.backend).exclude(governed_since=None)
        return {
            each.options["partition"]: own if each == own else each
            for each in governed.select_related("pool__settings")
            if each.options.get("slurm_conf") == own.options.get("slurm_conf")
        }
