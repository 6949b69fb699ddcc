"""The work that had GPUs at a moment: the portal's runs, and outside work."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from django.db.models import Q, QuerySet

from budgets.models import Account, FundedInterval
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.models import AuditEvent, User
from scheduling.bookings.paid_runs import booked_times
from scheduling.intake.attribution import Directory
from scheduling.jobs.change_protection import AUDIT_ACTIONS
from scheduling.models import Job, OutsideRun, Run

from .moments import Moment


@dataclass(eq=False, slots=True)
class Hold:
    """A run or a piece of outside work, as it stood at the moment."""

    # As `Run.phase`, or "outside".
    phase: str
    # For outside work, the owner is as the engine names them, and the other two are known only if they match.
    owner: str
    person: User | None = None
    project: Account | None = None
    name: str = ""
    started_at: datetime | None = None

    job_id: int | None = None
    funded: bool = False
    # The charge for this moment was given back later.
    is_refunded: bool = False
    # The booking that it ran in, and that paid for it.
    booking_id: int | None = None
    slice_ends_at: datetime | None = None
    slice_left_s: int = 0
    is_uninterrupted: bool = False
    # When a drain will have moved it off.
    gone_by: datetime | None = None
    is_parked: bool = False

    outside_id: int | None = None
    engine_account: str = ""

    # How many GPUs it had on each node: by id for a run, and by name for outside work.
    placement: dict[int | str, int] = field(default_factory=dict)

    @property
    def is_outside(self) -> bool:
        return self.job_id is None

    @property
    def title(self) -> str:
        return self.name if self.is_outside else str(Job(pk=self.job_id, name=self.name))

    @property
    def label(self) -> str:
        """Whose it is, and what."""
        return f"{self.owner} ({self.title})" if self.title else self.owner


def runs_at(moment: Moment) -> QuerySet[Run]:
    runs = Run.objects.with_gpus()
    return runs.live() if moment.is_now else runs.filter(_covers(moment.at))


def outside_runs_at(moment: Moment) -> QuerySet[OutsideRun]:
    return OutsideRun.objects.live() if moment.is_now else OutsideRun.objects.filter(_covers(moment.at))


def holds_of_runs(runs: QuerySet[Run], moment: Moment) -> dict[int, Hold]:
    """By run id. It reads columns and not models, which for thousands of runs is several times faster."""
    rows = list(
        runs.values_list(
            *("id", "job_id", "job__name", "job__owner", "job__project", "job__grace_s", "placement"),
            *("started_at", "slice_ends_at", "funded", "noticed_at", "kill_at", "parked_since"),
            *("protection_s", "booking"),
            named=True,
        )
    )
    people = User.objects.in_bulk({row.job__owner for row in rows})
    projects = Account.objects.in_bulk({row.job__project for row in rows})
    refunded = {} if moment.is_now else _funded_runs([row.id for row in rows], moment.at)
    booked = {} if moment.is_now else _booked_runs([row.id for row in rows], moment.at)
    extended = {} if moment.is_now else _slice_ends_before_extension(runs, moment.at)

    holds = {}
    for row in rows:
        funded = row.funded if moment.is_now else row.id in refunded or row.id in booked
        slice_ends_at = extended.get(row.id, row.slice_ends_at)
        kill_at = row.kill_at if row.noticed_at and row.noticed_at <= moment.at else None
        left_s = clock.seconds_between(moment.at, slice_ends_at)
        holds[row.id] = Hold(
            phase="stopping" if kill_at else _phase(funded, left_s),
            owner=people[row.job__owner].username,
            person=people[row.job__owner],
            project=projects[row.job__project],
            name=row.job__name,
            started_at=row.started_at,
            job_id=row.job_id,
            funded=funded,
            is_refunded=refunded.get(row.id, False),
            booking_id=row.booking if moment.is_now else booked.get(row.id),
            slice_ends_at=slice_ends_at,
            slice_left_s=left_s,
            is_uninterrupted=row.protection_s is not None,
            gone_by=kill_at or max(slice_ends_at, moment.at) + timedelta(seconds=row.job__grace_s),
            is_parked=bool(row.parked_since and row.parked_since <= moment.at),
            placement=dict(row.placement),
        )
    return holds


def holds_of_outside_work(runs: Collection[OutsideRun]) -> dict[OutsideRun, Hold]:
    directory = Directory({run.owner for run in runs})
    holds = {}
    for run in runs:
        holds[run] = hold = Hold(
            phase="outside",
            owner=run.owner,
            name=run.name,
            started_at=run.started_at,
            outside_id=run.pk,
            engine_account=run.account,
            placement=_spread(run.gpus, run.nodes),
        )
        with suppress(Refused):
            hold.person = directory.person(run.owner)
            hold.project = directory.project(hold.person, run.account)
    return holds


def _covers(at: datetime) -> Q:
    return Q(started_at__lte=at) & (Q(ended_at=None) | Q(ended_at__gt=at))


def _phase(funded: bool, slice_left_s: int) -> str:
    if not funded:
        return "spare"
    return "in_slice" if slice_left_s > 0 else "past_slice"


def _funded_runs(run_ids: Collection[int], at: datetime) -> dict[int, bool]:
    """Those that were funded at the moment, each with whether that was refunded later."""
    intervals = FundedInterval.objects.filter(
        Q(ends_at=None) | Q(ends_at__gt=at) | Q(refunded_until__gt=at), run_id__in=run_ids, starts_at__lte=at
    )
    ends = intervals.values_list("run_id", "ends_at")
    return {run_id: bool(end and end <= at) for run_id, end in ends if run_id}


def _booked_runs(run_ids: Collection[int], at: datetime) -> dict[int, int]:
    return {
        each.run_id: each.booking_id for each in booked_times(run_ids) if each.starts_at <= at < each.ends_at
    }


def _slice_ends_before_extension(runs: QuerySet[Run], at: datetime) -> dict[int, datetime]:
    """A run keeps only its last slice end. The first change after the moment says what it was."""
    extensions = AuditEvent.objects.filter(
        subject_type=Job._meta.label_lower,
        subject_id__in=runs.values("job_id"),
        action__in=AUDIT_ACTIONS,
        at__gt=at,
    )
    newest_first = extensions.order_by("-id").values_list("details", flat=True)
    return {details["run"]: datetime.fromisoformat(details["was"]) for details in newest_first}


def _spread(gpus: int, nodes: Sequence[str]) -> dict[int | str, int]:
    """Only the total is recorded, so it is taken to be divided evenly."""
    each, left_over = divmod(gpus, len(nodes) or 1)
    return {name: each + (position < left_over) for position, name in enumerate(nodes)}
