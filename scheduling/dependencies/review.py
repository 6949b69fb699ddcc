"""Deciding which jobs are blocked. Hold their pool's lock, unless nobody else can see them yet."""

from collections import defaultdict
from collections.abc import Collection, Sequence
from datetime import datetime

from django.db.models import Case, F, Max, Q, QuerySet, Value, When

from gpuportal.core import clock
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import tell
from scheduling.jobs.variables import review_variables
from scheduling.jobs.waiting_for import PARENT_KINDS, WaitKind, WaitsFor
from scheduling.models import Job, Recheck, Sweep

from .progress import Parent, latest_tries, parents_of
from .rechecks import recheck_children_of
from .refs import Ref, sweep_ids
from .wording import describe_failure, describe_wait

# A failure is passed down a chain by one step a round. What is left is for the next cycle.
MOST_ROUNDS = 20
RECHECKS_A_ROUND = 2000


def has_rechecks(pool_id: int) -> bool:
    return Recheck.objects.filter(pool=pool_id).exists()


def follow_rechecks(pool_id: int, now: datetime) -> None:
    for _ in range(MOST_ROUNDS):
        # Read before the parents are, so that a change in between leaves word that is not deleted here.
        word = dict(
            Recheck.objects.filter(pool=pool_id).order_by("id").values_list("id", "ref")[:RECHECKS_A_ROUND]
        )
        if not word:
            return
        review({Ref.parse(ref) for ref in word.values()}, now)
        Recheck.objects.filter(pk__in=word).delete()


def review(refs: Collection[Ref], now: datetime | None = None) -> None:
    """Block or unblock these jobs and sweeps, by how their parents and their limits stand."""
    now, parents = now or clock.now(), parents_of(refs)
    by_cause: dict[WaitsFor | None, list[Ref]] = defaultdict(list)
    for ref, its_parents in parents.items():
        by_cause[_cause(its_parents)].append(ref)
    for cause, children in by_cause.items():
        # What has begun is not called back when its parent is tried again.
        unstarted = latest_tries(children).filter(state__in=Job.QUEUED, run_count=0)
        was_stuck = Q(wait_kind=WaitKind.FAILED_PARENT)
        is_stuck = cause is not None and cause.kind == WaitKind.FAILED_PARENT
        flipped = list(
            unstarted.filter(~was_stuck if is_stuck else was_stuck).only(
                "name", "owner", "first_try", "sweep"
            )
        )
        if cause:
            _block(unstarted, cause)
        else:
            _unblock(unstarted.filter(wait_kind__in=PARENT_KINDS), now)
        recheck_children_of({ref for job in flipped for ref in (Ref(job.first_try_or_own_id), job.ref)})
        if is_stuck:
            _tell_owners(flipped, parents[children[0]])
    for sweep_id, most in Sweep.objects.filter(pk__in=sweep_ids(refs)).values_list("id", "max_running"):
        _apply_limit(Job.objects.filter(sweep=sweep_id), most, now)


def _cause(parents: Sequence[Parent]) -> WaitsFor | None:
    if in_the_way := [parent.progress for parent in parents if parent.is_in_the_way]:
        return WaitsFor(WaitKind.FAILED_PARENT, describe_failure(in_the_way))
    if unmet := [parent.progress for parent in parents if not parent.is_met]:
        return WaitsFor(WaitKind.PARENT, describe_wait(unmet))
    return None


def _apply_limit(members: QuerySet[Job], most: int | None, now: datetime) -> None:
    """Show the planner no more jobs than may run, since it may start all that it is shown."""
    is_kept_back = Q(wait_kind=WaitKind.SWEEP_LIMIT)
    if most is None:
        _unblock(members.filter(is_kept_back, state__in=Job.QUEUED), now)
        return
    room = max(0, most - members.filter(state=Job.State.RUNNING).count())
    waiting = members.filter(state=Job.State.WAITING).exclude(wait_kind__in=PARENT_KINDS)
    turn = Case(
        When(offer__isnull=False, then=0),  # its engine may start it at any moment
        When(run_count__gt=0, then=1),  # it was preempted, and keeps its place
        When(~is_kept_back, then=2),
        default=3,
    )
    chosen = list(waiting.order_by(turn, "-priority", "id").values_list("id", flat=True)[:room])
    _unblock(Job.objects.filter(is_kept_back, pk__in=chosen), now)
    _block(waiting.exclude(pk__in=chosen), WaitsFor(WaitKind.SWEEP_LIMIT, f"{most:,}"))


def _block(jobs: QuerySet[Job], cause: WaitsFor) -> None:
    stored = {"wait_kind": cause.kind, "wait_subject": cause.subject}
    jobs.exclude(**stored).update(**stored)


def _unblock(jobs: QuerySet[Job], now: datetime) -> None:
    ready_at = Case(When(run_count=0, then=Value(now)), default=F("ready_at"))
    # A secret may have been deleted meanwhile, and nobody is to be preempted for a job that lacks one.
    with_secrets = list(jobs.exclude(secrets=[]).values_list("id", flat=True))
    jobs.update(wait_kind="", wait_subject="", ready_at=ready_at)
    review_variables(Job.objects.filter(pk__in=with_secrets).defer("command").iterator())


def _tell_owners(stuck: Sequence[Job], parents: Sequence[Parent]) -> None:
    """Once for each failure, however many jobs wait behind it."""
    failed = next((each for each in parents if each.is_in_the_way and not each.progress.is_open), None)
    if not (stuck and failed):
        return
    parent = failed.dependency.parent
    last_try = latest_tries([parent]).aggregate(id=Max("id"))["id"]
    firsts = {job.owner_id: job for job in reversed(stuck)}
    for owner in User.objects.filter(pk__in=firsts):
        child = firsts[owner.pk].sweep or firsts[owner.pk]
        text = (
            f"{child} cannot start: {describe_failure([failed.progress])}. All that waits for it "
            "stays queued, and goes on if it is submitted again and finishes. Or you can stop waiting."
        )
        key = f"failed-parent-{parent}-{last_try}"
        tell([owner], Notification.Kind.JOB_FAILED, text, link=child.get_absolute_url(), key=key)
