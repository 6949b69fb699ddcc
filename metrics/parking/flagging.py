"""Raises and clears flags, and stops a parked run where its pool has opted in to that."""

from collections.abc import Collection
from datetime import timedelta

from budgets.locking import routine_look_at
from budgets.models import Pool
from gpuportal.core import audit, clock
from gpuportal.core.background import for_each, wake_dispatcher
from metrics.models import Flag
from scheduling.models import Run
from scheduling.services.runs import stop_parked_run, unprotect_parked_run

from . import warnings
from .findings import findings

CLEARED_KEPT_FOR = timedelta(days=90)


def review_all() -> None:
    for_each(Pool.objects.values_list("id", flat=True), review)
    Flag.objects.filter(cleared_at__lt=clock.now() - CLEARED_KEPT_FOR).delete()


def review(pool_id: int) -> None:
    with routine_look_at(pool_id) as pool:
        _review(pool)


def _review(pool: Pool) -> None:
    raised = Flag.objects.raised().filter(cluster__pool=pool).select_related("run__job__pool", "cluster")
    before, due = {flag.key: flag for flag in raised}, {flag.key: flag for flag in findings(pool)}
    clear([flag for key, flag in before.items() if key not in due])
    for key, found in due.items():
        if (flag := before.get(key)) is None:
            _raise(found, pool)
            continue
        if (flag.idle_gpus, flag.since) != (found.idle_gpus, found.since):
            flag.idle_gpus, flag.since = found.idle_gpus, found.since
            flag.save(update_fields=["idle_gpus", "since"])
        if flag.run and flag.kind == Flag.Kind.PARKED and not flag.run.kill_at:
            _escalate(flag, flag.run, pool)


def clear(flags: Collection[Flag]) -> None:
    Flag.objects.filter(pk__in=[flag.pk for flag in flags]).update(cleared_at=clock.now())
    parked = [flag.run_id for flag in flags if flag.kind == Flag.Kind.PARKED and flag.run_id]
    Run.objects.live().filter(pk__in=parked).update(parked_since=None)


def _raise(flag: Flag, pool: Pool) -> None:
    flag.save()
    subject = flag.run.job if flag.run else flag.outside_run or flag.gpu
    assert subject is not None
    details = {"pid": flag.pid, "owner": flag.unix_account} if flag.gpu else {"idle_gpus": flag.idle_gpus}
    audit.record(f"flag.{flag.kind}", subject, actor=None, since=flag.since, **details)
    if flag.run_id and flag.kind == Flag.Kind.PARKED:
        Run.objects.filter(pk=flag.run_id).update(parked_since=flag.since)
        wake_dispatcher(pool.pk)
    warnings.tell_of_flag(flag, pool)


def _escalate(flag: Flag, run: Run, pool: Pool) -> None:
    now, notice = clock.now(), timedelta(seconds=pool.settings.parked_warning_s)
    if (
        run.protection_s
        and run.phase == "in_slice"
        and now >= flag.raised_at + notice
        and unprotect_parked_run(run=run)
    ):
        warnings.tell_of_lost_protection(flag, run)
    if not pool.settings.stop_parked:
        if flag.stop_at:
            flag.stop_at = None
            flag.save(update_fields=["stop_at"])
    elif flag.stop_at is None:
        # In a long slice it waits, so that the warning is fresh when the stop comes.
        stop_at = now + notice
        if now >= flag.raised_at + notice and (not run.funded or stop_at >= run.slice_ends_at):
            flag.stop_at = stop_at
            flag.save(update_fields=["stop_at"])
            audit.record("flag.warn_again", run.job, actor=None, stop_at=stop_at)
            warnings.warn_again(flag, run, stop_at)
    elif now >= flag.stop_at and flag.cluster.takes_orders and stop_parked_run(run=run):
        warnings.tell_of_stop(flag, run)
