"""A working copy of the pool. A pass starts, preempts and reserves here, and that fills the decisions."""

from collections.abc import Iterable

from .decisions import Decisions, Preemption, Reason, Start
from .nodes import ALWAYS, NEVER, Ask, Holder, NodeState, Promise
from .ordering.balance import slice_cost
from .ordering.protection_cap import ProtectionCap
from .ordering.shares import Share, build_tree
from .placement.shapes import Shapes
from .snapshot import AccountId, Job, JobId, NodeId, Placement, Run, Snapshot

# Finding victims means looking at much of the pool. A pass does it for this many jobs, and then asks
# for another pass at once, so that its time grows with the pool and not with the pool's square.
ROOMS_PER_PASS = 4


class PoolState:
    def __init__(self, snapshot: Snapshot) -> None:
        self.now = snapshot.now
        self.settings = snapshot.settings
        self.decisions = Decisions()
        self.shares = build_tree(snapshot.accounts, self.settings.standing_window_s)
        self.nodes = {spec.id: NodeState(spec, self.now) for spec in snapshot.nodes}
        # The nodes with maintenance ahead or under way.
        self.closing = [node for node in self.nodes.values() if node.closes_at != NEVER]
        self.shapes = Shapes(self.nodes.values())
        self.pool_gpus = sum([spec.gpus for spec in snapshot.nodes])
        self.cap = ProtectionCap(snapshot, self.shares)
        self.promises: dict[JobId, Promise] = {}
        self.holders: dict[JobId, Holder] = {}
        # The same holders by kind. The funded ones are listed under every account of their lineage.
        self.funded: dict[Share, list[Holder]] = {share: [] for share in self.shares.values()}
        self.spare: list[Holder] = []
        self.leaving: list[Holder] = []
        self.parked: list[Holder] = []  # these are among the funded too
        # Counts starts, notices and reservations, so that caches can tell when they are stale.
        self.moves = 0
        self.is_cut_short = False
        self._rooms_made = 0

        # The nodes with GPUs that are kept for quick jobs.
        self.kept_on: list[NodeState] = []
        # Free GPUs that a quick job could not use: a promise is about to, or they lack CPUs or memory.
        self.unfit_for_quick = 0

        self._add_holders(snapshot.runs)
        self._count_running_slices()
        # The nodes in service that have a free GPU, unless they are earmarked in full.
        self.roomy = {node.id: node for node in self.nodes.values() if node.free > 0 and node.in_service}
        self.free_gpus = sum([node.free for node in self.roomy.values()])

    # Time

    def grace_s(self, job: Job, *, funded: bool) -> int:
        return job.grace_s if funded else min(job.grace_s, self.settings.spare_max_grace_s)

    def free_by(self, slice_ends_at: int, grace_s: int) -> int:
        """The earliest start that can be promised after a slice.

        One pass gives the notice and another hands the GPUs over, and each may be late.
        """
        return slice_ends_at + grace_s + 2 * self.settings.handover_s

    def ask(self, job: Job, start: int, *, may_take_kept: bool = False) -> Ask:
        return Ask(job, start, self.free_by(start + job.slice_s, job.grace_s), may_take_kept)

    def length_that_matters(self, job: Job) -> int:
        """The job's length for cache keys: 0 if no promise or maintenance is ahead to make it matter."""
        return job.slice_s + job.grace_s if self.promises or self.closing else 0

    def free_after_notice(self, holder: Holder) -> int:
        """The earliest start that can be promised on a run's GPUs if it has its notice by now."""
        return holder.free_by if holder.leaving else self.now + holder.grace_s + self.settings.handover_s

    def is_long(self, holder: Holder) -> bool:
        """Whether the run's protection counts towards the cap, from its start or through an extension."""
        left = holder.run.slice_ends_at - self.now
        longest = self.settings.max_slice_s
        return left > longest or (left > 0 and holder.job.slice_s > longest)

    def long_protection_until(self, job: Job) -> int:
        """When the job's long protection would end if it started now. For an ordinary slice, returns now."""
        return self.now + job.slice_s if job.funded and job.slice_s > self.settings.max_slice_s else self.now

    def is_capped(self, job: Job) -> bool:
        """Whether its project has too many GPUs under long protection for it to start."""
        return not self.cap.allows(job.gpus, job.slice_s, self.shares[job.project])

    # Moves

    def start(
        self,
        job: Job,
        placement: Placement,
        reason: Reason,
        *,
        funded: bool = True,
        quick: bool = False,
        displaced: frozenset[AccountId] = frozenset(),
    ) -> None:
        self.release(job)
        slice_ends_at = self.now + job.slice_s if funded else self.now
        self._take_off_offer(placement)
        self._add_holders([Run(job, placement, self.now, slice_ends_at, funded, quick, None, displaced)])
        self.holders[job.id].open = False
        if funded:
            self._set_aside(job, 1)
            self._count_slice(job, 1)
        self._offer(placement)
        self.decisions.starts.append(Start(job.id, placement, funded, reason, quick, displaced))
        self.moves += 1

    def preempt(self, holder: Holder, reason: Reason) -> None:
        holder.free_by = self.free_after_notice(holder)
        holder.open, holder.leaving = False, True
        self.leaving.append(holder)
        if holder.run.funded:
            holder.project.add(-holder.job.gpus)
        self.decisions.preemptions.append(Preemption(holder.job.id, self.now + holder.grace_s, reason))
        self.moves += 1

    def withdraw(self, notice: Preemption) -> None:
        """Takes back a notice of this pass, and any GPUs that were reserved for the run to move to."""
        holder = self.holders[notice.job]
        holder.open, holder.leaving = True, False
        holder.free_by = self.free_by(self.now, holder.grace_s)
        self.leaving.remove(holder)
        if holder.run.funded:
            holder.project.add(holder.job.gpus)
        self.release(holder.job)
        self.decisions.preemptions.remove(notice)
        self.moves += 1

    def reserve(
        self,
        job: Job,
        placement: Placement,
        at: int,
        *,
        earmarked: bool = False,
        displaced: frozenset[AccountId] = frozenset(),
    ) -> Promise:
        """Keeps GPUs for a job, in place of any that it had."""
        self.release(job)
        free_by = self.ask(job, max(at, self.now)).free_by
        promise = self.promises[job.id] = Promise(job, placement, at, free_by, earmarked, displaced)
        for node_id in placement:
            self.nodes[node_id].promises[job.id] = promise
        self._take_off_offer(placement)
        self._offer(placement)
        self._set_aside(job, 1)
        if earmarked:
            self._count_slice(job, 1)
        self.moves += 1
        return promise

    def release(self, job: Job) -> None:
        if promise := self.promises.pop(job.id, None):
            for node_id in promise.placement:
                del self.nodes[node_id].promises[job.id]
            self._offer(promise.placement)
            self._set_aside(job, -1)
            if promise.earmarked:
                self._count_slice(job, -1)

    def count_room_made(self) -> None:
        self._rooms_made += 1
        self.is_cut_short = self._rooms_made >= ROOMS_PER_PASS

    def _take_off_offer(self, placement: Placement) -> None:
        for node_id in placement:
            if node := self.roomy.pop(node_id, None):
                self.free_gpus -= node.free

    def _offer(self, placement: Placement) -> None:
        for node in self.nodes_of(placement):
            if (
                node.free > 0
                and node.in_service
                and node.id not in self.roomy
                and node.booked_from() != ALWAYS
            ):
                self.roomy[node.id] = node
                self.free_gpus += node.free

    def _set_aside(self, job: Job, times: int) -> None:
        project = self.shares[job.project]
        project.balance -= times * slice_cost(job)
        if job.slice_s > self.settings.max_slice_s:
            self.cap.add(times * job.gpus, project)

    def _count_slice(self, job: Job, times: int) -> None:
        project, gpus = self.shares[job.project], times * job.gpus
        use = gpus * self._counted_ahead(job.slice_s)
        project.add(gpus, use)
        project.add_use_of(job.user, use)

    def _counted_ahead(self, protected_s: int) -> int:
        """The seconds of a slice that count in standing ahead of use. Capped, as most jobs end early."""
        return min(protected_s, self.settings.max_slice_s)

    # Setting up

    def nodes_of(self, placement: Iterable[NodeId]) -> list[NodeState]:
        return [self.nodes[node_id] for node_id in placement if node_id in self.nodes]

    def _add_holders(self, runs: Iterable[Run]) -> None:
        # The planner's hottest loop, hence the local names.
        now, nodes, shares = self.now, self.nodes, self.shares
        margin, long_until = self.free_by(0, 0), now + self.settings.max_slice_s
        for run in runs:
            job = run.job
            project = shares[job.project]
            grace_s = job.grace_s if run.funded else self.grace_s(job, funded=False)
            is_open = run.slice_ends_at <= now
            free_by = (now if is_open else run.slice_ends_at) + grace_s + margin
            holder = self.holders[job.id] = Holder(run, job, project, grace_s, is_open, False, free_by)

            for node_id, gpus in run.placement.items():
                if node := nodes.get(node_id):
                    node.holders[holder] = gpus
                    node.free -= gpus
                    if run.slice_ends_at > long_until and run.slice_ends_at > node.protected_until:
                        node.protected_until = run.slice_ends_at
                    if job.cpus_per_gpu or job.memory_mb_per_gpu:
                        node.is_uneven = True
                if not node or not node.spec.reachable:
                    holder.open, holder.free_by = False, NEVER

            self._file(holder)

    def _file(self, holder: Holder) -> None:
        run = holder.run
        if run.kill_at is not None:
            self._see_leaving(holder, run.kill_at)
        elif run.funded:
            for share in holder.project.lineage:
                self.funded[share].append(holder)
            if run.parked:
                self.parked.append(holder)
        else:
            self.spare.append(holder)

    def _see_leaving(self, holder: Holder, kill_at: int) -> None:
        holder.open, holder.leaving = False, True
        if self.now >= kill_at + self.settings.stuck_after_s:
            holder.free_by = NEVER
        elif holder.free_by != NEVER:
            holder.free_by = kill_at + self.settings.handover_s
            self.leaving.append(holder)

    def _count_running_slices(self) -> None:
        for account, holders in self.funded.items():
            if own := [holder for holder in holders if holder.project is account]:
                to_come = sum([self._count_rest_of_slice(holder) for holder in own if not holder.open])
                account.add(sum([holder.job.gpus for holder in own]), to_come)

    def _count_rest_of_slice(self, holder: Holder) -> int:
        job, left = holder.job, self._counted_ahead(holder.run.slice_ends_at - self.now)
        if left <= 0:
            return 0
        holder.project.add_use_of(job.user, job.gpus * left)
        if self.is_long(holder):
            self.cap.add(job.gpus, holder.project)
        return job.gpus * left
