"""A working copy of the pool. A pass starts, preempts and reserves here, and that fills the decisions."""

from collections.abc import Iterable
from dataclasses import replace

from .bookings.room import ANY_JOB
from .decisions import Decisions, Preemption, Reason, Start
from .holdings import Holdings
from .nodes import ALWAYS, NEVER, Ask, Hold, Holder, NodeState, Promise
from .ordering.balance import slice_cost
from .ordering.protection_cap import ProtectionCap
from .ordering.shares import Share
from .snapshot import AccountId, Booking, BookingId, Job, JobId, NodeId, Placement, Run, Snapshot

# Finding victims means looking at much of the pool. A pass does it for this many jobs, and then asks
# for another pass at once, so that its time grows with the pool and not with the pool's square.
ROOMS_PER_PASS = 4


class PoolState:
    def __init__(self, snapshot: Snapshot, holdings: Holdings | None = None) -> None:
        self.now = snapshot.now
        self.settings = snapshot.settings
        self.decisions = Decisions()
        self._holdings = holdings = holdings or Holdings()
        holdings.update(snapshot)
        self.shares, self.nodes, self.shapes = holdings.shares, holdings.nodes, holdings.shapes
        self.holders, self.largest_node = holdings.holders, holdings.largest_node
        self.funded, self.spare, self.parked = holdings.funded, holdings.spare, holdings.parked
        # The nodes with maintenance ahead or under way.
        self.closing = [node for node in self.nodes.values() if node.closes_at != NEVER]
        self.pool_gpus = sum([spec.gpus for spec in snapshot.nodes])
        self.cap = ProtectionCap(snapshot, self.shares)
        self.promises: dict[JobId, Promise] = {}
        # The bookings that are not over, earliest first.
        self.holds: dict[BookingId, Hold] = {}
        self.leaving: list[Holder] = []
        self.in_slice: list[Holder] = []
        # Counts starts, notices and reservations, so that caches can tell when they are stale.
        self.moves = 0
        self.is_cut_short = False
        self._rooms_made = 0

        # The nodes with GPUs that are kept for quick jobs.
        self.kept_on: list[NodeState] = []
        # Free GPUs that a quick job could not use: a promise is about to, or they lack CPUs or memory.
        self.unfit_for_quick = 0

        self._set_times(self.holders.values())
        self._count_running_slices()
        for booking in sorted(snapshot.bookings, key=lambda booking: (booking.starts_at, booking.id)):
            if not booking.is_over(self.now):
                self._count_booking(self.add_hold(booking))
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
        if job.booking is not None and job.booking in self.holds:
            return Ask(job, start, self.free_by(self.holds[job.booking].booking.ends_at, job.grace_s), True)
        return Ask(job, start, self.free_by(start + job.slice_s, job.grace_s), may_take_kept)

    def length_that_matters(self, job: Job) -> int:
        """The job's length for cache keys: 0 if nothing is ahead to make it matter."""
        return job.slice_s + job.grace_s if self.promises or self.closing or self.holds else 0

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
        is_long = job.slice_s > self.settings.max_slice_s
        return is_long and not self.cap.allows(job.gpus, job.slice_s, self.shares[job.project])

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
        slice_ends_at: int | None = None,
    ) -> None:
        self.release(job)
        if slice_ends_at is None:
            slice_ends_at = self.now + job.slice_s if funded else self.now
        self._take_off_offer(placement)
        self._holdings.add([Run(job, placement, self.now, slice_ends_at, funded, quick, None, displaced)])
        self._set_times([self.holders[job.id]])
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

    def add_hold(self, booking: Booking) -> Hold:
        stand_in = replace(ANY_JOB, project=booking.project, gpus=booking.gpus, booking=booking.id)
        free_by = self.free_by(booking.ends_at + self.settings.max_slice_s, self.settings.max_grace_s)
        hold = self.holds[booking.id] = Hold(booking, stand_in, {}, free_by)
        self.move_hold(hold, booking.placement)
        return hold

    def move_hold(self, hold: Hold, placement: Placement) -> None:
        booking = hold.booking
        for node in self.nodes_of(hold.placement):
            del node.holds[booking.id]
            node.booked_at = min([other.booking.starts_at for other in node.holds.values()], default=NEVER)
        hold.placement = placement
        for node in self.nodes_of(placement):
            node.holds[booking.id] = hold
            node.booked_at = min(node.booked_at, booking.starts_at)

    def runs_in(self, hold: Hold) -> list[Holder]:
        booking = hold.booking
        runs = self.funded[self.shares[booking.project]] if booking.starts_at <= self.now else []
        return [holder for holder in runs if holder.job.booking == booking.id and not holder.leaving]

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
                and node.all_promised_from() != ALWAYS
            ):
                self.roomy[node.id] = node
                self.free_gpus += node.free

    def _set_aside(self, job: Job, times: int) -> None:
        project = self.shares[job.project]
        project.balance -= times * slice_cost(job)
        if job.slice_s > self.settings.max_slice_s:
            self.cap.add(times * job.gpus, project)

    def _count_slice(self, job: Job, times: int) -> None:
        if job.booking is not None:
            return  # the booking is counted whole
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

    def _set_times(self, holders: Iterable[Holder]) -> None:
        """Works out whether each run may have its notice, and when it could be gone."""
        # The planner's hottest loop, hence the local names and the lack of calls.
        now, margin, long_until = self.now, self.free_by(0, 0), self.now + self.settings.max_slice_s
        in_slice = self.in_slice
        for holder in holders:
            run = holder.run
            grace_s = holder.job.grace_s if run.funded else self.grace_s(holder.job, funded=False)
            holder.grace_s, holder.leaving = grace_s, False
            if run.slice_ends_at <= now:
                holder.open, holder.free_by = True, now + grace_s + margin
            else:
                holder.open, holder.free_by = False, run.slice_ends_at + grace_s + margin
                in_slice.append(holder)
                if run.slice_ends_at > long_until:
                    for node in self.nodes_of(run.placement):
                        node.protected_until = max(node.protected_until, run.slice_ends_at)
            if not holder.reachable:
                holder.open, holder.free_by = False, NEVER
            if run.kill_at is not None:
                self._see_leaving(holder, run.kill_at)

    def _see_leaving(self, holder: Holder, kill_at: int) -> None:
        holder.open, holder.leaving = False, True
        if self.now >= kill_at + self.settings.stuck_after_s:
            holder.free_by = NEVER
        elif holder.free_by != NEVER:
            holder.free_by = kill_at + self.settings.handover_s
            self.leaving.append(holder)

    def _count_booking(self, hold: Hold) -> None:
        """Holding is paying, so a booking's idle GPUs count for its project as its runs do."""
        booking = hold.booking
        if booking.starts_at <= self.now:
            idle = max(booking.gpus - sum(holder.job.gpus for holder in self.runs_in(hold)), 0)
            self.shares[booking.project].add(idle, idle * self._counted_ahead(booking.ends_at - self.now))

    def _count_running_slices(self) -> None:
        """Counts each funded run's GPUs, and what is left of its slice, for its project and its member."""
        now, longest = self.now, self.settings.max_slice_s
        to_come: dict[Share, int] = dict.fromkeys(self._holdings.held, 0)
        for holder in self.in_slice:
            if holder.run.funded and not holder.leaving:
                job, project, left = holder.job, holder.project, holder.run.slice_ends_at - now
                # These are `_counted_ahead`, `add_use_of` and `is_long`, without calls in a hot loop.
                use = job.gpus * (left if left < longest else longest)
                to_come[project] += use
                project.use_by_member[job.user] = project.use_by_member.get(job.user, 0) + use
                if use and (left > longest or job.slice_s > longest):
                    self.cap.add(job.gpus, project)
        for project, gpus in self._holdings.held.items():
            project.add(gpus, to_come[project])
