"""The fixed cast of the tests, made through the real services.

    lab (director)                 a pool of 16 GPUs on the nodes n1 and n2
    ├── language (manager)
    │   ├── chat (alice, amir)
    │   └── speech (sam)
    └── vision (bob)               a project at the top

Nobody has hours until a test calls `fund`.
"""

from datetime import UTC, datetime, timedelta

from django.db.models import Sum
from django.utils import timezone

from budgets.accounting.periods import Period
from budgets.models import LedgerEntry
from budgets.services import accounts, allocations, requests
from gpuportal.core.lib.durations import parse_duration
from gpuportal.core.models import User
from gpuportal.core.services import people
from scheduling.dispatcher import dispatch
from scheduling.dispatcher.resting import end_rest
from scheduling.services import clusters, jobs, pools

MORNING = datetime(2027, 3, 1, 9, tzinfo=UTC)
HOUR = 3600


def days(count, *, after=0):
    first = timezone.localdate() + timedelta(days=after)
    return Period(first, first + timedelta(days=count - 1))


class Lab:
    def __init__(self, cluster=None, time_machine=None, *, backend="local", options=None):
        self.cluster, self._time_machine = cluster, time_machine
        self.booted_at = 0
        self.director = User.objects.create_superuser("director")
        self.manager, self.alice, self.amir, self.sam, self.bob, self.outsider = (
            people.create_person(actor=self.director, username=name, is_trusted=True)
            for name in ("manager", "alice", "amir", "sam", "bob", "outsider")
        )
        self.on_call = people.create_person(actor=self.director, username="oncall", is_on_call=True)
        self.pool = clusters.add_cluster(
            actor=self.director,
            pool="h100",
            name="h100",
            backend=backend,
            options=options or {},
            governed=True,
        ).pool

        self.root = accounts.create_root(actor=self.director, name="Lab")
        self.language = self.add_account("language", self.root, manager=self.manager)
        self.chat = self.add_account("chat", self.language, members=[self.alice, self.amir])
        self.speech = self.add_account("speech", self.language, members=[self.sam])
        self.vision = self.add_account("vision", self.root, members=[self.bob])

    def add_account(self, name, parent, *, members=(), manager=None):
        account = accounts.create_account(
            actor=self.director, parent=parent, name=name, is_project=not manager
        )
        for member in members:
            accounts.set_member(actor=self.director, account=account, user=member)
        if manager:
            accounts.set_member(actor=self.director, account=account, user=manager, role="manager")
        return account

    def add_cluster(self, name, backend="local", *, governed=True, **options):
        options = options or {"virtual_nodes": 2, "virtual_gpus": 8}
        return clusters.add_cluster(
            actor=self.director,
            pool=self.pool,
            name=name,
            backend=backend,
            options=options,
            governed=governed,
        )

    def funder_of(self, account):
        return account.parent.memberships.filter(role="manager").earliest("id").user

    def fund(self, account, gpus=None, *, hours=None, period=None):
        period = period or days(30)
        return allocations.grant(
            actor=self.funder_of(account),
            account=account,
            pool=self.pool,
            period=period,
            gpu_hours=hours or gpus * period.seconds / HOUR,
        )

    def fund_halves(self):
        """chat and vision each get half of the pool."""
        self.fund(self.language, 8)
        return self.fund(self.chat, 8), self.fund(self.vision, 8)

    def cut(self, allocation, weight):
        actor = self.funder_of(allocation.account)
        return allocations.cut_allocation(
            actor=actor, allocation=allocation, weight=weight, reason="Plans changed."
        )

    def ask(self, user, account, hours=720, **options):
        options = {"period": days(30), "purpose": "Ablations."} | options
        return requests.submit_request(
            actor=user, account=account, pool=self.pool, gpu_hours=hours, **options
        )

    def submit(self, user, gpus=1, slice="1h", **options):
        project = options.pop("project", None) or user.memberships.get(account__is_project=True).account
        options = {"command": "train"} | options
        return jobs.submit_job(
            actor=user,
            project=project,
            pool=self.pool,
            gpus=gpus,
            slice_s=slice and parse_duration(slice),
            **options,
        )

    def start(self, user, gpus=1, slice="1h", **options):
        """Submit a job that is expected to start at once."""
        job = self.submit(user, gpus, slice, **options)
        self.dispatch()
        self.dispatch()
        assert state(job) == "running"
        return job

    def configure(self, **settings):
        self.pool = pools.change_pool(actor=self.director, pool=self.pool, **settings)

    def dispatch(self):
        dispatch(self.pool.pk)

    def full_cycle(self):
        """Even if the pool rests."""
        end_rest(self.pool.pk)
        dispatch(self.pool.pk)

    def sleep(self, duration):
        """Time passes while the dispatcher is down."""
        self._time_machine.shift(parse_duration(duration))

    def set_clock(self, *, by_s):
        """No time passes."""
        self._time_machine.shift(by_s)
        self.booted_at += by_s

    def wait(self, duration, *, every=None):
        """Time passes, with a cycle at its end or at every step."""
        for _ in range(parse_duration(duration) // parse_duration(every or duration)):
            self.sleep(every or duration)
            self.dispatch()


def state(job):
    job.refresh_from_db()
    return job.state


def last_run(job):
    return job.runs.latest("number")


def charged(allocation):
    """GPU-seconds, checked against the ledger's own entries."""
    allocation.refresh_from_db()
    total = LedgerEntry.objects.filter(allocation=allocation).aggregate(total=Sum("gpu_seconds"))["total"]
    assert total == allocation.granted - allocation.charged
    return allocation.charged


def news(user):
    """Without the grants, which nearly every test begins with."""
    told = user.notifications.exclude(kind="budget_changed", text__contains=" granted ")
    return list(told.order_by("id").values_list("text", flat=True))
