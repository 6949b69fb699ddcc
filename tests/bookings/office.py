"""Asking for and approving bookings, with times as people type them. The lab's first day is a Monday."""

from gpuportal.core.moments import parse_start
from scheduling.bookings.typed_times import with_times
from scheduling.services.bookings.asking import ask_for_booking
from scheduling.services.bookings.deciding import approve_booking


def at(text):
    return parse_start(text)


def ask(lab, gpus, start, end, *, by=None, **options):
    by = by or lab.alice
    options = {"pool": lab.pool, "purpose": "A deadline."} | options
    if "project" not in options:
        options["project"] = by.memberships.filter(account__is_project=True).earliest("id").account
    return ask_for_booking(actor=by, gpus=gpus, **with_times({"starts_at": start, "ends_at": end}), **options)


def approve(lab, asked, **options):
    return approve_booking(actor=lab.funder_of(asked.account), request=asked, **options)


def book(lab, *terms, **options):
    return approve(lab, ask(lab, *terms, **options))
