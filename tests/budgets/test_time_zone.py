"""Dates keep their meaning when the portal's time zone changes."""

from datetime import UTC, date, datetime
from importlib import import_module

import pytest
from django.apps import apps
from django.db.models import QuerySet

from budgets.accounting import midnights
from budgets.accounting.periods import Period
from budgets.models import FixedDays
from budgets.rollover.calendar import next_period
from budgets.selectors.balances import balance_of
from budgets.services import decisions
from tests.lab import HOUR

MARCH, APRIL = Period(date(2027, 3, 1), date(2027, 3, 31)), Period(date(2027, 4, 1), date(2027, 4, 30))
fix_days = import_module("budgets.migrations.0004_fixed_days_and_former_paths").fix_days


def upgrade():
    """The first release stored no zone."""
    QuerySet(FixedDays).delete()
    fix_days(apps, None)
    midnights.forget()


@pytest.mark.parametrize("from_the_first_release", [False, True])
@pytest.mark.parametrize(
    ("old", "new"), [("UTC", "America/New_York"), ("UTC", "Asia/Tokyo"), ("Europe/Oslo", "UTC")]
)
def test_dates_keep_their_meaning(lab, settings, api, old, new, from_the_first_release):
    settings.TIME_ZONE = old
    parents = lab.fund(lab.language, 16, period=MARCH)
    settings.TIME_ZONE = new
    if from_the_first_release:
        upgrade()

    assert parents.period == MARCH
    assert api(lab.bob).get(f"/api/v1/allocations/{parents.pk}/").data["last_day"] == "2027-03-31"
    childs = lab.fund(lab.chat, hours=parents.granted / HOUR, period=MARCH)
    assert (childs.ends_at, balance_of(childs).weight) == (parents.ends_at, 16)
    assert next_period(lab.root, lab.pool).first_day == APRIL.first_day
    assert lab.fund(lab.vision, 16, period=APRIL).starts_at == parents.ends_at


def test_the_new_zone_counts_from_the_end_of_the_last_budget(lab, settings, browse):
    march = lab.fund(lab.vision, 4, period=MARCH)
    settings.TIME_ZONE = "America/New_York"
    assert "it ends on 31 Mar at 20:00" in browse(lab.bob).get(march.get_absolute_url()).text
    asked = lab.ask(lab.bob, lab.vision, period=APRIL, kind="extension", based_on=march)
    extended = decisions.approve_request(actor=lab.director, request=asked)
    assert extended.ends_at == datetime(2027, 5, 1, 4, tzinfo=UTC)
    assert "another time zone" not in browse(lab.bob).get(march.get_absolute_url()).text


def test_the_upgrade_finds_both_zones_if_it_was_changed_before(lab, settings):
    march = lab.fund(lab.vision, 4, period=MARCH)
    QuerySet(FixedDays).delete()
    settings.TIME_ZONE = "America/New_York"
    april = lab.fund(lab.vision, 4, period=APRIL)
    upgrade()
    assert (march.period, april.period) == (MARCH, APRIL)
