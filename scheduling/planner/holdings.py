"""Who holds which GPUs: the part of a pass's working copy that costs most to build and changes least."""

from collections.abc import Iterable, Sequence

from .nodes import NEVER, Holder, NodeState
from .ordering.shares import Share, build_tree
from .placement.shapes import Shapes
from .snapshot import AccountId, JobId, Node, NodeId, Run, Snapshot


class Holdings:
    """The accounts, the nodes, and each run filed under both, in the snapshot's order.

    After `update` it is the same as a new one would be, whatever it held before and whatever a pass did to
    it. So a caller that plans many times may keep one, and pay only for the runs that came and went.
    """

    def __init__(self) -> None:
        self._clear()

    def _clear(self) -> None:
        self.shares: dict[AccountId, Share] = {}
        self.nodes: dict[NodeId, NodeState] = {}
        self.shapes = Shapes(())
        self.holders: dict[JobId, Holder] = {}
        # Holders without a notice, by kind. The funded ones are listed under every account of their lineage.
        self.funded: dict[Share, list[Holder]] = {}
        self.spare: list[Holder] = []
        self.parked: list[Holder] = []  # these are among the funded too
        # The GPUs of those funded ones, by project.
        self.held: dict[Share, int] = {}
        # The most GPUs that any node has.
        self.largest_node = 0
        self._tree: list[tuple[AccountId, AccountId | None]] = []
        self._specs: list[Node] = []
        # The nodes stay as they are between these times, since no maintenance begins or ends.
        self._since = self._until = 0

    def update(self, snapshot: Snapshot) -> None:
        """Leaves whatever depends on the time for `PoolState` to set."""
        now, tree = snapshot.now, [(account.id, account.parent) for account in snapshot.accounts]
        if self._since <= now < self._until and tree == self._tree and list(snapshot.nodes) == self._specs:
            for account in snapshot.accounts:
                self.shares[account.id].reset(account, snapshot.settings.standing_window_s)
            for node in self.nodes.values():
                node.reset(now)
            self.add(self._drop_ended(snapshot.runs))
            return

        self._clear()
        self.shares = build_tree(snapshot.accounts, snapshot.settings.standing_window_s)
        self.funded = {share: [] for share in self.shares.values()}
        self.nodes = {spec.id: NodeState(spec, now) for spec in snapshot.nodes}
        self.shapes = Shapes(self.nodes.values())
        self.largest_node = max((spec.gpus for spec in snapshot.nodes), default=0)
        self.add(snapshot.runs)
        self._tree, self._specs = tree, list(snapshot.nodes)
        edges = [time for spec in snapshot.nodes for window in spec.maintenance for time in window]
        self._since, self._until = now, min((time for time in edges if time > now), default=NEVER)

    def add(self, runs: Iterable[Run]) -> None:
        # A hot loop, hence the local names and the lack of calls.
        nodes, shares, holders, funded, held = self.nodes, self.shares, self.holders, self.funded, self.held
        for run in runs:
            job = run.job
            project = shares[job.project]
            holder = holders[job.id] = Holder(run, job, project)

            for node_id, gpus in run.placement.items():
                if node := nodes.get(node_id):
                    node.holders[holder] = gpus
                    node.free -= gpus
                    if job.cpus_per_gpu or job.memory_mb_per_gpu:
                        node.is_uneven = True
                if not node or not node.spec.reachable:
                    holder.reachable = False

            if run.kill_at is not None:
                continue
            if run.funded:
                held[project] = held.get(project, 0) + job.gpus
                for share in project.lineage:
                    funded[share].append(holder)
                if run.parked:
                    self.parked.append(holder)
            else:
                self.spare.append(holder)

    def _drop_ended(self, runs: Sequence[Run]) -> Sequence[Run]:
        """Keeps the holders that `runs` begins with, and returns the rest of it. Order breaks ties."""
        kept, count = 0, len(runs)
        for holder in list(self.holders.values()):
            run = runs[kept] if kept < count else None
            if run is holder.run:
                kept += 1
                continue
            self._unlist(holder)
            if run and run.kill_at is not None and _is_same_run(run, holder.run):
                holder.run = run
                kept += 1
            else:
                self._remove(holder)
        return runs[kept:]

    def _unlist(self, holder: Holder) -> None:
        run = holder.run
        if run.kill_at is not None:
            return
        if run.funded:
            self.held[holder.project] -= holder.job.gpus
            for share in holder.project.lineage:
                self.funded[share].remove(holder)
            if run.parked:
                self.parked.remove(holder)
        else:
            self.spare.remove(holder)

    def _remove(self, holder: Holder) -> None:
        del self.holders[holder.job.id]
        for node in filter(None, map(self.nodes.get, holder.run.placement)):
            node.free += node.holders.pop(holder)
            if node.is_uneven:
                node.is_uneven = any(h.job.cpus_per_gpu or h.job.memory_mb_per_gpu for h in node.holders)


def _is_same_run(run: Run, other: Run) -> bool:
    return run.job is other.job and run.placement is other.placement
