from datetime import date, timedelta
from decimal import Decimal
from unittest.mock import Mock

import pytest
from django.db import connection

from budgets.accounting import ledger
from budgets.models import ClosedMonth, FundedInterval, Price
from budgets.money.amounts import priced
from budgets.money.verifying import statement_differences
from budgets.services import accounts, charging, closing_months, prices
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.services.retention import forget_old_messages
from scheduling.tasks import apply_retention
from tests.bookings.office import book
from tests.lab import last_run

from .office import APRIL, MARCH, MAY, utc

CHAT = "language/chat"


@pytest.mark.parametrize(
    ("gpu_seconds", "price", "currency", "amount"),
    [
        (3600, "1.005", "EUR", "EUR 1.01"),  # a float, and rounding to even, both give 1.00
        (17, "1", "USD", "USD 0.00"),
        (18, "1", "USD", "USD 0.01"),
        (5400, "333", "JPY", "JPY 500"),
        (3600, "0.0125", "KWD", "KWD 0.013"),
        (36 * 10**11 + 1, "999999.9999", "EUR", "EUR 999,999,999,900,277.78"),
    ],
)
def test_half_of_the_smallest_unit_is_rounded_up(gpu_seconds, price, currency, amount):
    assert str(priced([(gpu_seconds, Decimal(price))], currency)) == amount


def test_a_run_is_split_at_the_portals_midnight_by_month_price_and_code(office, lab, settings):
    settings.TIME_ZONE = "Europe/Paris"  # two hours ahead of UTC by then
    office.price("3", date(2027, 4, 2))
    office.code(office.chat, "A")
    office.code(office.chat, "B", date(2027, 4, 3))
    office.go_to(utc(3, 31, 20))
    office.run(lab.alice, 2, "51h")

    assert office.lines(MARCH) == [(MARCH, CHAT, "A", 4, "EUR 8.00")]
    assert office.lines(APRIL) == [
        (APRIL, CHAT, "A", 48, "EUR 96.00"),
        (APRIL, CHAT, "A", 48, "EUR 144.00"),
        (APRIL, CHAT, "B", 2, "EUR 6.00"),
    ]
    assert office.total(APRIL, funding_code="A") == "EUR 240.00"


def test_parents_and_codes_are_sums_of_the_same_rounded_lines(office, lab):
    office.price("0.3", MARCH)  # half a cent a minute
    for allocation in (office.chat, office.vision, lab.fund(lab.speech, 1)):
        office.code(allocation, "A")
    for user in (lab.alice, lab.sam, lab.bob):
        office.run(user, 1, "1m")

    assert [office.total(MARCH, each) for each in (lab.chat, lab.language, lab.root)] == [
        "EUR 0.01",
        "EUR 0.02",
        "EUR 0.03",
    ]
    assert office.total(MARCH, funding_code="A") == "EUR 0.03"


def test_days_without_a_price_are_listed_at_nothing_and_spare_runs_not_at_all(office, lab):
    office.price("2", date(2027, 3, 2))
    prices.remove_price(actor=lab.director, price=Price.objects.get(first_day=MARCH))
    lab.start(lab.bob, funded=False, slice=None)
    office.run(lab.alice, 1, "16h")

    assert office.lines(MARCH) == [(MARCH, CHAT, "", 15, "EUR 0.00"), (MARCH, CHAT, "", 1, "EUR 2.00")]


def test_a_run_that_is_open_at_the_close_is_billed_once_and_its_refund_is_a_correction(office, lab):
    office.go_to(utc(3, 31, 22))
    job = lab.start(lab.alice, 2, "8h")
    lab.wait("3h")
    office.close(MARCH)
    assert [office.total(month) for month in (MARCH, APRIL)] == ["EUR 8.00", "EUR 4.00"]

    lab.cluster.lose(job)
    lab.dispatch()
    assert office.total(MARCH) == "EUR 8.00"
    assert office.lines(APRIL) == [(MARCH, CHAT, "", -4, "EUR -8.00")]

    lab.cluster.exit(job)
    office.go_to(utc(5, 1))
    office.close(APRIL)
    assert (MARCH, CHAT, "", -4, "EUR -8.00") in office.lines(APRIL)
    assert all(used_in == MAY for used_in, *_ in office.lines(MAY))


def test_refunds_in_parts_give_back_exactly_what_was_billed(office, lab):
    office.price("0.3", MARCH)
    run = last_run(office.run(lab.alice, 1, "2m"))
    for month, kept_s in [(MARCH, 60), (APRIL, 0)]:
        office.go_to(utc(month.month + 1, 1))
        office.close(month)
        charging.refund(run.pk, since=run.started_at + timedelta(seconds=kept_s), note="Lost.")

    assert [office.total(month) for month in (MARCH, APRIL, MAY)] == ["EUR 0.01", "EUR 0.00", "EUR -0.01"]


def test_a_late_charge_is_a_correction_at_its_own_months_price_and_needs_no_job(office, lab):
    office.price("5", APRIL)
    office.go_to(utc(4, 2))
    office.close(MARCH)
    terms = {
        "allocation": office.chat,
        "user": lab.alice,
        "lineage": lab.chat.lineage,
        "gpus": 1,
        "grace_s": 0,
    }
    # It is paid ahead, and billed as its time passes.
    times = {"starts_at": utc(3, 31, 23), "ends_at": utc(4, 9), "slice_ends_at": utc(4, 9)}
    interval = FundedInterval.objects.create(run_id=0, **terms, **times)
    ledger.post([ledger.charge_for(interval)])

    assert office.lines(APRIL) == [(APRIL, CHAT, "", 24, "EUR 120.00"), (MARCH, CHAT, "", 1, "EUR 2.00")]
    assert list(statement_differences(lab.pool)) == []
    charging.refund(0, since=interval.starts_at, note="The lab's own check wants a run.")


def test_a_booking_is_billed_as_its_time_passes_and_its_jobs_are_not(office, lab, browse):
    office.price("3", APRIL)
    office.go_to(utc(3, 31, 12))
    booking = book(lab, 2, "2027-03-31 23:00", "2027-04-01 02:00")
    assert office.lines(MARCH) == []
    assert "EUR 16.00" in browse(lab.alice).get(booking.request.get_absolute_url()).text

    office.go_to(utc(3, 31, 23))
    office.run(lab.alice, 2, "2h")
    office.close(MARCH)
    office.go_to(utc(4, 2))
    assert [office.total(month) for month in (MARCH, APRIL)] == ["EUR 4.00", "EUR 12.00"]


def test_a_past_price_or_code_is_corrected_by_a_credit_and_a_charge(office, lab):
    office.code(office.vision, "A")
    office.run(lab.alice, 1, "1h")
    office.run(lab.bob, 1, "2h")
    office.go_to(utc(4, 2))
    office.close(MARCH)

    office.code(office.vision, "B", MARCH)
    assert office.lines(APRIL) == [
        (MARCH, "vision", "A", -2, "EUR -4.00"),
        (MARCH, "vision", "B", 2, "EUR 4.00"),
    ]
    office.code(office.vision, "A", MARCH)
    assert office.lines(APRIL) == []
    office.price("2.5", MARCH)
    assert office.lines(APRIL, lab.chat) == [
        (MARCH, CHAT, "", -1, "EUR -2.00"),
        (MARCH, CHAT, "", 1, "EUR 2.50"),
    ]
    assert [office.total(month) for month in (MARCH, APRIL)] == ["EUR 6.00", "EUR 1.50"]


def test_a_price_for_the_time_before_the_first_closed_month_bills_that_time(office, lab):
    office.price("2", APRIL)
    prices.remove_price(actor=lab.director, price=Price.objects.get(first_day=MARCH))
    office.run(lab.alice, 1, "1h")
    office.go_to(utc(5, 2))
    office.close(APRIL)
    office.price("1", MARCH)

    assert office.lines(MAY) == [(MARCH, CHAT, "", 1, "EUR 1.00")]


def test_nothing_changes_a_closed_month(office, lab, settings, api):
    office.code(office.chat, "A")
    office.run(lab.alice, 1, "1h")
    office.go_to(utc(4, 2))
    office.close(MARCH)
    client = api(lab.director)

    def read():
        return [
            client.get(f"/api/v1/monthly-statements/2027-03/{kind}", {"account": account.pk}).getvalue()
            for account in (lab.root, lab.language, lab.chat)
            for kind in ("", "csv/")
        ]

    before, by = read(), {"actor": lab.director}
    accounts.rename_account(**by, account=lab.root, name="Institute")
    accounts.rename_account(**by, account=lab.chat, name="dialogue")
    accounts.move_account(**by, account=lab.chat, parent=lab.root)
    office.chat.refresh_from_db()
    office.code(office.chat, "B", MARCH)
    lab.cut(office.chat, 0)
    accounts.archive_account(**by, account=lab.chat)
    prices.set_currency(**by, currency="JPY")
    prices.remove_price(**by, price=Price.objects.get())
    settings.TIME_ZONE = "Asia/Tokyo"
    office.go_to(utc(12, 31))
    apply_retention()
    forget_old_messages()

    client = api(lab.director)
    assert read() == before
    assert b"language/chat" in before[-1]


@pytest.mark.parametrize("zone", ["Asia/Tokyo", "America/Los_Angeles"])
def test_after_a_change_of_zone_no_hour_is_in_two_months_or_in_none(office, lab, settings, zone):
    office.go_to(utc(3, 31, 12))
    office.run(lab.alice, 1, "24h")
    office.close(MARCH)
    settings.TIME_ZONE = zone

    assert [office.total(month) for month in (MARCH, APRIL)] == ["EUR 24.00", "EUR 24.00"]


def test_a_correction_stays_in_the_currency_that_was_billed(office, lab):
    run = last_run(office.run(lab.alice, 1, "1h"))
    office.go_to(utc(4, 2))
    office.close(MARCH)
    prices.set_currency(actor=lab.director, currency="jpy")
    office.price("300", APRIL)
    office.run(lab.alice, 1, "1h")
    charging.refund(run.pk, since=run.started_at, note="Lost.")

    assert office.total(APRIL) == "JPY 300 and EUR -2.00"


def test_a_moved_projects_use_stays_with_the_parent_that_it_had(office, lab):
    lab.start(lab.alice, 1, "8h")
    lab.wait("1h")
    accounts.move_account(actor=lab.director, account=lab.chat, parent=lab.root)
    lab.wait("2h")

    assert [office.total(MARCH, each) for each in (lab.language, lab.chat)] == ["EUR 2.00", "EUR 6.00"]
    assert [each.name for each in office.statement(MARCH).by_account] == ["chat", "language"]


def test_months_close_in_order_once_they_are_over_and_settled(office, lab, time_machine):
    with pytest.raises(Refused, match="March 2027 is not over"):
        office.close(MARCH)
    office.go_to(utc(3, 31, 23))
    lab.start(lab.alice)
    time_machine.move_to(utc(5, 1), tick=False)
    for month, why in [(date(2027, 2, 1), "no statement"), (APRIL, "Close March"), (MARCH, "yet to charge")]:
        with pytest.raises(Refused, match=why):
            office.close(month)
    lab.dispatch()
    office.close(MARCH)
    with pytest.raises(Conflict, match="already closed"):
        office.close(MARCH)


def test_a_month_closes_by_itself_five_days_after_its_end_or_its_last_price(office):
    def closed_on(*moment):
        office.go_to(utc(*moment))
        closing_months.close_due_months()
        return ClosedMonth.objects.count()

    assert [closed_on(4, 5, 23), closed_on(4, 6), closed_on(5, 4)] == [0, 1, 1]
    office.price("3", APRIL)
    assert [closed_on(5, 8), closed_on(6, 6)] == [1, 3]


def test_a_refund_during_the_close_is_corrected_in_the_next_month(office, lab, monkeypatch):
    run = last_run(office.run(lab.alice, 1, "1h"))
    office.go_to(utc(4, 1))
    refund = Mock(side_effect=lambda: charging.refund(run.pk, since=run.started_at, note="Lost."))
    monkeypatch.setattr(closing_months, "lock_root", refund)
    office.close(MARCH)

    assert [office.total(month) for month in (MARCH, APRIL)] == ["EUR 2.00", "EUR -2.00"]


def test_an_open_month_reads_no_closed_line_unless_the_past_has_changed(office, lab, monkeypatch):
    office.go_to(utc(3, 31, 23))
    job = lab.start(lab.alice)
    lab.wait("2h")
    office.close(MARCH)
    lab.cluster.exit(job)
    lab.dispatch()
    office.code(lab.fund(lab.speech, 1), "A")
    office.code(office.chat, "B")
    office.price("3")
    office.run(lab.sam, 1, "1h")

    with monkeypatch.context() as patch:
        patch.delattr("budgets.money.lines._billed")
        assert office.total(APRIL) == "EUR 6.00"


@pytest.mark.parametrize(
    ("column", "old", "new", "told"),
    [
        ("cents", 200, 201, "is billed EUR 2.01. Its hours at their price come to EUR 2.00"),
        ("gpu_seconds", 3600, 3601, "3,601 GPU-seconds on the monthly statements, and 3,600 in its ledger"),
        ("funding_code", "", "A", "have been changed since the month was closed"),
    ],
)
def test_verify_names_a_line_that_was_edited_in_the_database(office, lab, column, old, new, told):
    office.run(lab.alice, 1, "1h")
    office.go_to(utc(4, 2))
    office.close(MARCH)

    with connection.cursor() as cursor:
        cursor.execute(f"UPDATE budgets_statementline SET {column} = %s", [new])
        found = " ".join(statement_differences(lab.pool))
        cursor.execute(f"UPDATE budgets_statementline SET {column} = %s", [old])
    assert told in found
