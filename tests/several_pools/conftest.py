from dataclasses import replace

import pytest

from budgets.services import allocations
from gpuportal.core.services import people
from scheduling.backends.registry import KINDS
from scheduling.dispatcher import dispatch
from scheduling.models import Cluster
from scheduling.monitoring.reconciliation import differences_in
from scheduling.services import clusters, jobs
from tests.cli.conftest import gpuportal, wire  # noqa: F401
from tests.fake_cluster import FakeCluster, node
from tests.lab import HOUR, days, last_run


class TwoPools:
    """The lab's h100, of 16 GPUs, and an a100 of 8. vision has hours in both, and chat in neither."""

    def __init__(self, lab, monkeypatch):
        self.lab, other = lab, FakeCluster()
        other.nodes = {"a1": node("a1")}
        self.fakes = {"h100": lab.cluster, "a100": other}
        own_key = Cluster.objects.get().key

        def connect(site, _):
            return lab.cluster if site.cluster_key == own_key else other

        for name, kind in KINDS.items():
            monkeypatch.setitem(KINDS, name, replace(kind, connect=connect))
        virtual = {"virtual_nodes": 1, "virtual_gpus": 8}
        self.h100 = lab.pool
        self.a100 = clusters.add_cluster(
            actor=lab.director, pool="a100", name="a100", backend="local", options=virtual, governed=True
        ).pool
        self.both = [self.h100, self.a100]
        self.hours = {pool.name: self.fund(lab.vision, pool, pool.gpus / 2) for pool in self.both}

    def fund(self, account, pool, gpus):
        return allocations.grant(
            actor=self.lab.funder_of(account),
            account=account,
            pool=pool,
            period=days(30),
            gpu_hours=gpus * days(30).seconds / HOUR,
        )

    def make(self, backend, **options_by_pool):
        for name, options in options_by_pool.items():
            Cluster.objects.filter(name=name).update(backend=backend, options=options)
        self.lab.bob = people.change_person(
            actor=self.lab.director, person=self.lab.bob, unix_account="carol"
        )

    def submit(self, pool=None, **more):
        terms = {"actor": self.lab.bob, "project": self.lab.vision, "command": "train", "slice_s": HOUR}
        return jobs.submit_job(pool=pool or self.both, **terms | more)

    def fill(self, pool, **more):
        """With a job of the project's own, which its later jobs have no claim on."""
        job = self.submit(pool, gpus=pool.gpus, **more)
        self.cycle(pool, pool)
        assert self.where(job) == pool.name
        return job

    def cycle(self, *pools):
        for pool in pools or self.both * 2:
            dispatch(pool.pk)

    def wait(self, duration, *pools):
        self.lab.sleep(duration)
        self.cycle(*pools)

    def end(self, job, code=0):
        self.fakes[last_run(job).cluster.name].exit(job, code)

    @staticmethod
    def where(job):
        """The pool that it runs in, or else its state."""
        job.refresh_from_db()
        return job.runs.live().get().cluster.pool.name if job.state == "running" else job.state


@pytest.fixture
def two(lab, monkeypatch):
    two = TwoPools(lab, monkeypatch)
    yield two
    assert list(differences_in(two.a100)) == []
    assert not lab.on_call.notifications.filter(text__contains="could not")


@pytest.fixture(params=["earlier first", "later first"])
def order(request, two):
    """Two rounds of cycles."""
    return (two.both if request.param == "earlier first" else two.both[::-1]) * 2
