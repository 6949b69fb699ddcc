"""Runs the planner over time, and checks after every pass what must always hold."""

from collections import Counter
from dataclasses import replace
from math import inf

from scheduling.planner import needs_per_gpu, plan
from scheduling.planner.decisions import Why
from scheduling.planner.placement.resources import whole_size
from scheduling.planner.placement.shapes import suits
from scheduling.simulator.cluster import Cluster


class World:
    """Jobs run for ever and use all of their grace, unless `takes` and `exits_after` say otherwise."""

    def __init__(self, first, *, arrivals=(), takes=None, exits_after=None, lateness=None):
        self.cluster = Cluster(first)
        self.nodes = {node.id: node for node in first.nodes}
        self.arrivals = sorted(arrivals, key=lambda job: job.queued_at)
        self.work_left = dict(takes or {})
        self.exits_after = exits_after or {}
        # If given, passes come this many seconds apart, in place of at every event.
        self.lateness = lateness
        self.ends = {run.job.id: (run.kill_at, False) for run in first.runs if run.kill_at}
        self.ends |= {
            r.job.id: (first.now + takes[r.job.id], False) for r in first.runs if r.job.id in self.work_left
        }
        self.starts, self.preemptions = [], []
        self.gpu_seconds = Counter()
        self.promises = {}
        self.owed_a_start = set()

    @property
    def now(self):
        return self.cluster.now

    def started_at(self, name):
        return [time for time, start in self.starts if start.job == name]

    def times_preempted(self):
        return Counter(notice.job for _, notice in self.preemptions)

    def run_for(self, seconds):
        until = self.now + seconds
        while self.now < until:
            wake_at = self.step().wake_at
            if self.lateness:
                self._advance(min(until, self.now + self.lateness()))
            else:
                events = [end for end, _ in self.ends.values()] + [job.queued_at for job in self.arrivals[:1]]
                self._advance(min(until, wake_at or inf, *events, inf))
        return self

    def _advance(self, time):
        for run in self.cluster.runs.values():
            self.gpu_seconds[run.job.project] += run.job.gpus * (time - self.now)
        self.cluster.advance(time)

    def step(self):
        for name, (end, requeue) in list(self.ends.items()):
            if end <= self.now:
                del self.ends[name]
                self.cluster.end(name, requeue=requeue)
        while self.arrivals and self.arrivals[0].queued_at <= self.now:
            self.cluster.submit(self.arrivals.pop(0))

        snapshot = self.cluster.snapshot()
        decisions = plan(snapshot)
        self.cluster.apply(decisions)
        check_pass(snapshot, decisions)
        self._check_promises(decisions)
        self._follow(decisions)
        return decisions

    def _follow(self, decisions):
        for start in decisions.starts:
            self.starts.append((self.now, start))
            if start.job in self.work_left:
                self.ends[start.job] = self.now + self.work_left[start.job], False
        for notice in decisions.preemptions:
            self.preemptions.append((self.now, notice))
            exits_at = min(notice.kill_at, self.now + self.exits_after.get(notice.job, inf))
            done_at, _ = self.ends.get(notice.job, (inf, False))
            if done_at > exits_at:
                self.ends[notice.job] = exits_at, True
                if notice.job in self.work_left:
                    self.work_left[notice.job] = done_at - self.now

    def _check_promises(self, decisions):
        for name, reason in decisions.voided.items():
            # Nothing happens to nodes here, but a budget may run out, or a run may finish as it is moved.
            assert reason.why is Why.JOB_CHANGED, f"the promise to {name} is void: {reason}"
            assert self._is_done(name) or self._has_a_budget(name), (
                f"the promise to {name} is void for no cause"
            )
            self.promises.pop(name, None)
            self.owed_a_start.discard(name)
        for name, promised_at in self.promises.items():
            assert self.now <= promised_at, f"the promise to {name} is broken"

        self.owed_a_start |= {notice.reason.other_job for notice in decisions.preemptions} - {None}
        self.owed_a_start |= {n.job for n in decisions.preemptions if n.reason.why is Why.REPACK}
        for start in decisions.starts:
            self.promises.pop(start.job, None)
            self.owed_a_start.discard(start.job)
        reserved = {reservation.job: reservation for reservation in decisions.reservations}
        for name in self.promises:
            assert reserved[name].promised_at <= self.promises[name], f"the promise to {name} slipped"
        for name in self.owed_a_start:
            assert reserved[name].earmarked, (
                f"{name} was moved, or runs yielded for it, but it has no earmark"
            )
        self.promises = {name: reservation.promised_at for name, reservation in reserved.items()}

    def _is_done(self, name):
        return name not in self.cluster.waiting and name not in self.cluster.runs

    def _has_a_budget(self, name):
        its_job = self.cluster.waiting.get(name) or self.cluster.runs[name].job
        return any(
            a.id == its_job.project and a.free_balance is not None for a in self.cluster.snapshot().accounts
        )


def check_pass(snapshot, decisions):
    jobs = {job.id: job for job in snapshot.waiting}
    runs = {run.job.id: run for run in snapshot.runs}
    nodes = {node.id: node for node in snapshot.nodes}

    assert sorted([*decisions.waits, *(start.job for start in decisions.starts)]) == sorted(jobs)
    assert decisions.wake_at is None or decisions.wake_at >= snapshot.now
    assert len({notice.job for notice in decisions.preemptions}) == len(decisions.preemptions)
    for notice in decisions.preemptions:
        assert runs[notice.job].slice_ends_at <= snapshot.now, f"{notice.job} is preempted inside its slice"
        assert runs[notice.job].kill_at is None, f"{notice.job} has a second notice"

    holdings = [(run.job, run.placement) for run in snapshot.runs]
    holdings += [(jobs[start.job], start.placement) for start in decisions.starts]
    for start in decisions.starts:
        job = jobs[start.job]
        used = [nodes[number] for number in start.placement]
        assert sum(start.placement.values()) == job.gpus
        assert len({node.cluster for node in used}) == 1
        if job.gpus_per_node:
            assert set(start.placement.values()) == {job.gpus_per_node}
        else:
            assert sum(start.placement[node.id] < whole_size(node, job) for node in used) <= 1
        for node in used:
            assert (suits(node, job), node.reachable, node.draining) == (True, True, False)
            assert fits(node, holdings), f"node {node.id} is overbooked"


def fits(node, holdings):
    held = [
        (needs_per_gpu(job, node), placement[node.id]) for job, placement in holdings if node.id in placement
    ]
    return (
        sum(gpus for _, gpus in held) <= node.gpus
        and sum(gpus * cpus for (cpus, _), gpus in held) <= node.cpus
        and sum(gpus * memory_mb for (_, memory_mb), gpus in held) <= node.memory_mb
    )


def check_settles(snapshot, passes=20):
    """With the clock stopped and victims leaving at once, decisions stop, and no job yields twice."""
    cluster = Cluster(snapshot)
    yielded = Counter()
    states = []
    for _ in range(passes + 5):
        before = cluster.snapshot()
        decisions = plan(before)
        check_pass(before, decisions)
        cluster.apply(decisions)
        for notice in decisions.preemptions:
            yielded[notice.job] += 1
            cluster.end(notice.job, requeue=True)
        states.append(
            replace(cluster.snapshot(), reservations=sorted(decisions.reservations, key=lambda r: r.job))
        )
    assert states[-5:] == [states[-1]] * 5, "the state does not settle"
    assert max(yielded.values(), default=0) <= 1, f"preempted twice: {yielded}"
