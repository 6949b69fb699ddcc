"""What people are told about flags."""

from datetime import datetime

from django.conf import settings
from django.urls import reverse

from budgets.models import FundedInterval, Pool
from budgets.money.price_book import PriceBook
from gpuportal.core import clock
from gpuportal.core.lib.amounts import format_gpu_hours, format_gpus, format_hours
from gpuportal.core.lib.durations import format_duration
from gpuportal.core.models import Notification, User
from gpuportal.core.services.notifications import notify, tell
from metrics.models import Flag
from scheduling.bookings.paid_runs import booked_times
from scheduling.models import Gpu, Run
from scheduling.monitoring.alerts import on_call

Kind = Notification.Kind


def charged_while_idle(flag: Flag) -> int:
    """GPU-seconds that a budget has paid for the flag's idle GPUs."""
    until = flag.cleared_at or clock.now()
    intervals = FundedInterval.objects.filter(run_id=flag.run_id or 0).values_list("starts_at", "ends_at")
    booked = [(each.starts_at, each.ends_at) for each in booked_times([flag.run_id or 0])]
    return flag.idle_gpus * sum(
        max(0, clock.seconds_between(max(start, flag.since), min(end or until, until)))
        for start, end in [*intervals, *booked]
    )


def describe(flag: Flag) -> str:
    """What a run's, or outside work's, idle GPUs have cost."""
    held = flag.run.job.gpus if flag.run else flag.outside_run.gpus if flag.outside_run else 0
    which = f"Its {format_gpus(held)}" if flag.idle_gpus == held else f"{flag.idle_gpus} of its {held} GPUs"
    length = format_duration(flag.length_s - flag.length_s % 60 or flag.length_s, most_units=2)
    text = (
        f"{which} {'has' if flag.idle_gpus == 1 else 'have'} been idle for {length}, "
        f"which has cost {format_gpu_hours(flag.idle_gpu_seconds)}"
    )
    if cost := flag.cost_at(PriceBook()):
        text += f" (worth {cost})"
    if flag.run and (charged := charged_while_idle(flag)):
        share = "all" if charged == flag.idle_gpu_seconds else f"{format_hours(charged)} of them"
        text += f", {share} charged to {flag.run.job.project}"
    return text + (" (by made-up samples)." if settings.DEMO else ".")


def tell_of_flag(flag: Flag, pool: Pool) -> None:
    if flag.gpu:
        _tell_of_stray(flag, flag.gpu)
    elif run := flag.run:
        if flag.kind == Flag.Kind.UNDERUSED:
            # A job that goes back and forth is told once.
            text = f"{run.job} is underused. {describe(flag)} Ask for fewer GPUs next time."
            _tell_owner(run, text, "underused")
            return
        fate = " In this pool it is stopped after a second warning." if pool.settings.stop_parked else ""
        when = "Once past its slice,"
        if run.booking_id:
            when = f"It takes up room in booking {run.booking_id}. Once that no longer protects it,"
        elif run.protection_s:
            when = f"Unless a GPU of it works within {format_duration(pool.settings.parked_warning_s)},"
            when += " it loses its protection, and then"
        _tell_owner(
            run,
            f"{run.job} is parked. {describe(flag)} {when} it is the first to be "
            f"preempted.{fate} Cancel it, or ask for an exemption.",
            f"parked-{clock.to_seconds(flag.since)}",
        )
    elif work := flag.outside_run:
        text = f"Your {work.name} on {flag.cluster} is {flag.kind}. {describe(flag)}"
        tell(
            _people_with(work.owner),
            Kind.JOB_IDLE,
            text,
            link=_page(pool),
            key=f"{flag.kind}-outside-{work.pk}",
        )


def warn_again(flag: Flag, run: Run, stop_at: datetime) -> None:
    _tell_owner(
        run,
        f"Second warning: {run.job} is still parked. {describe(flag)} It will be stopped from "
        f"{clock.format_moment(stop_at)}, unless a GPU of it works or it is granted an exemption.",
    )


def tell_of_lost_protection(flag: Flag, run: Run) -> None:
    _tell_owner(
        run, f"{run.job} stayed parked, so it is no longer protected from preemption. {describe(flag)}"
    )


def tell_of_stop(flag: Flag, run: Run) -> None:
    _tell_owner(run, f"{run.job} is being stopped because it stayed parked. {describe(flag)}")


def _tell_owner(run: Run, text: str, once: str = "") -> None:
    key = once and f"run-{run.pk}-{once}"
    tell([run.job.owner], Kind.JOB_IDLE, text, link=run.job.get_absolute_url(), key=key)


def _tell_of_stray(flag: Flag, gpu: Gpu) -> None:
    program = f" ({flag.program})" if flag.program else ""
    owner = flag.unix_account or "an unknown user"
    text = f"Process {flag.pid}{program} of {owner} is on {gpu}, which no run holds."
    # Someone who works on a node by hand starts many processes.
    key = f"stray-{gpu.node_id}-{flag.raised_at:%Y%m%d}-{flag.unix_account[:40]}"
    recipients = [*on_call(), *_people_with(flag.unix_account)]
    notify(recipients, Kind.STRAY_PROCESS, text, link=_page(flag.cluster.pool), key=key)


def _people_with(unix_account: str) -> list[User]:
    return list(User.objects.filter(unix_account=unix_account)) if unix_account else []


def _page(pool: Pool) -> str:
    return f"{reverse('flags')}?pool={pool.name}"
