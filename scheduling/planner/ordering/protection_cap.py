"""The cap on uninterrupted jobs (rule 4).

A run that is protected for longer than the longest slice cannot yield when other teams need their share back.
So a project may protect only its weight in GPUs that way. It may protect more only if it has used less than
its weight gave, or if no other account is likely to need the GPUs.
"""

from collections import Counter
from collections.abc import Mapping

from scheduling.planner.decisions import Reason, Why
from scheduling.planner.snapshot import AccountId, Snapshot

from .shares import Share


class ProtectionCap:
    def __init__(self, snapshot: Snapshot, shares: Mapping[AccountId, Share]) -> None:
        self._snapshot = snapshot
        self._settings = snapshot.settings
        self._shares = shares
        # GPUs under long protection, or promised it, by project.
        self._protected: Counter[Share] = Counter()
        # What each account is likely to need, and the sum of that over each parent's children.
        self._needs: dict[Share, float] = {}
        self._needs_below: dict[Share | None, float] = {}

    def add(self, gpus: int, project: Share) -> None:
        self._protected[project] += gpus
        self._needs = {}

    def allows(self, gpus: int, seconds: int, project: Share) -> bool:
        """Whether the project may protect this many more GPUs for this long."""
        protected = self._protected[project]
        excess = protected + gpus - project.weight
        if seconds <= self._settings.max_slice_s or excess <= 0:
            return True
        # Jobs seldom add up to a weight exactly, so the last may cross it if unused share covers the excess.
        if protected < project.weight and excess * seconds <= project.entitled - project.use:
            return True
        return self._leaves_others_enough(protected + gpus, project)

    def reason(self, project: Share) -> Reason:
        return Reason(Why.PROTECTION_CAP, own=project.figures(), gpus=self._protected[project])

    def _leaves_others_enough(self, gpus: float, project: Share) -> bool:
        """Whether some parent's weight, or the pool, holds these GPUs beside all that the others need."""
        if not self._needs:
            self._count_needs()
        for share in reversed(project.lineage):
            gpus += self._needs_below[share.parent] - self._needs[share]
            if share.parent and gpus <= share.parent.weight:
                return True
        return gpus <= sum(node.gpus for node in self._snapshot.nodes if not node.draining)

    def _count_needs(self) -> None:
        projects = {job.project for job in self._snapshot.waiting if job.funded}
        asking = {share for project in projects for share in self._shares[project].lineage}
        below = self._needs_below = dict.fromkeys([None, *self._shares.values()], 0.0)
        for share in sorted(self._shares.values(), key=lambda share: -len(share.lineage)):
            likely = share.weight if share in asking else self._likely_to_ask_for(share)
            self._needs[share] = max(likely, self._protected[share], below[share])
            below[share.parent] += self._needs[share]

    def _likely_to_ask_for(self, share: Share) -> float:
        usual = share.use / self._settings.standing_window_s
        least = share.weight * self._settings.kept_for_absent_percent / 100
        return min(share.weight, max(share.held, usual, least))
