"""Costs and statements on pages, in the API, in files and in the terminal."""

import csv
import io
import re
import zipfile
from datetime import date, timedelta
from decimal import Decimal

import openpyxl
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse

from budgets.models import Allocation, ClosedMonth, Price, Request
from budgets.money.funding_codes import codes_of
from budgets.money.price_book import PriceBook
from budgets.services import accounts
from gpuportal.core import clock
from metrics.models import Flag
from scheduling.services.bookings.releasing import give_back_booking
from scheduling.services.runs import drill
from scheduling.services.sweeps import submit_sweep
from tests.bookings.office import book
from tests.lab import days, last_run

from .office import APRIL, MARCH, utc

HTMX = {"headers": {"HX-Request": "true"}}
DAYS = {"first_day": "2027-03-01", "last_day": "2027-03-02"}


def pages_with_hours(lab, browse):
    job = lab.start(lab.alice, 2, "8h")
    lab.wait("1h")
    run, asked = last_run(job), lab.ask(lab.alice, lab.chat, 100, period=days(4))
    since = clock.now() - timedelta(minutes=30)
    Flag.objects.create(kind="parked", cluster=run.cluster, run=run, idle_gpus=2, since=since)
    draft = {"project": lab.chat.pk, "pool": lab.pool.pk, "gpus": 3, "slice_s": "2h", "funded": True}
    draft |= {"command": "train", "notice_signal": "SIGTERM"}
    ask = DAYS | {"account": lab.chat.pk, "pool": lab.pool.pk, "gpu_hours": 7}
    client = browse(lab.alice)
    answers = {
        "job": client.get(job.get_absolute_url()),
        "activity": client.get(reverse("job-activity", args=[job.pk])),
        "flags": client.get(reverse("flags")),
        "request": client.get(asked.get_absolute_url()),
        "requests": client.get(reverse("requests")),
        "quote": client.post(reverse("job-quote"), draft, **HTMX),
        "ask": client.post(reverse("ask"), ask, **HTMX),
        "fit": client.post(reverse("request-fit", args=[asked.pk]), DAYS | {"gpu_hours": 9}, **HTMX),
        "form": client.get(reverse("ask")),
        "budgets": client.get(reverse("allocations")),
        "account": client.get(lab.chat.get_absolute_url()),
        "allocation": client.get(lab.chat.allocations.get().get_absolute_url()),
    }
    assert {each.status_code for each in answers.values()} == {200}
    return {name: answer.text for name, answer in answers.items()}


def test_with_no_price_nothing_of_money_shows(lab, browse, api):
    lab.fund_halves()
    for name, text in pages_with_hours(lab, browse).items():
        assert not re.search(r"(?i)price|funding.code|monthly|worth|they cost|if all are used", text), name
    assert api(lab.alice).get("/api/v1/requests/").json()["results"][0]["cost"] is None
    assert api(lab.alice).get("/api/v1/monthly-statements/").json() == []
    assert "no pool has a price" in browse(lab.alice).get(reverse("monthly-statement")).text


def test_the_cost_is_beside_the_hours(office, lab, browse, api):
    office.price("4", date(2027, 3, 4))
    pages = pages_with_hours(lab, browse)

    amounts = {name: re.findall(r"EUR ([\d.]*\d)", text) for name, text in pages.items()}
    assert {name: found for name, found in amounts.items() if found} == {
        "job": ["4.00"],
        "activity": ["2.00"],
        "flags": ["2.00"],
        "request": ["250.00"],  # three days at 2, and one at 4
        "requests": ["250.00"],
        "quote": ["12.00"],
        "ask": ["14.00"],
        "fit": ["18.00"],
    }
    assert "Funding code" in pages["form"]
    for route, amount in [("requests/", "250.00"), ("flags/", "2.00")]:
        [found] = api(lab.alice).get(f"/api/v1/{route}").json()["results"]
        assert found["cost"] == {"amount": amount, "currency": "EUR"}


def test_the_forms_set_a_price_and_codes_and_close_a_month(lab, browse, time_machine):
    lab.fund(lab.language, 8)
    price = {"pool": lab.pool.pk, "per_gpu_hour": "2.5", "first_day": "2027-03-01", "currency": "eur"}
    assert "EUR 2.50" in browse(lab.director).post(reverse("prices"), price, follow=True).text

    hours = DAYS | {"account": lab.chat.pk, "pool": lab.pool.pk, "gpu_hours": 7, "purpose": "Tests."}
    browse(lab.alice).post(reverse("ask"), hours | {"funding_code": "GRANT-1"})
    asked = Request.objects.get()
    assert 'value="GRANT-1"' in browse(lab.alice).get(reverse("edit-request", args=[asked.pk])).text
    assert "GRANT-1" in browse(lab.manager).get(asked.get_absolute_url()).text
    assert "GRANT-1" not in browse(lab.sam).get(asked.get_absolute_url()).text
    browse(lab.manager).post(reverse("grant", args=[lab.speech.pk]), hours | {"funding_code": "GRANT-2"})
    granted = Allocation.objects.get(account=lab.speech)
    browse(lab.manager).post(
        reverse("funding-code", args=[granted.pk]), {"code": "B", "first_day": "2027-03-02"}
    )
    assert [code for _, code in codes_of(granted)] == ["GRANT-2", "B"]

    time_machine.move_to(utc(4, 1))
    client, close = browse(lab.director), reverse("close-month", args=["2027-03"])
    assert close in client.get(reverse("monthly-statement"), {"month": "2027-03"}).text
    assert "never changes" in client.post(close, follow=True).text
    assert "already closed" in client.post(close, follow=True).text
    assert (
        "April 2027 corrects them"
        in client.post(reverse("prices"), price | {"per_gpu_hour": 3}, follow=True).text
    )
    assert (ClosedMonth.objects.count(), Price.objects.get().per_gpu_hour) == (1, 3)


def test_a_statement_is_for_its_people_and_those_above(office, lab, browse):
    def status(user, **query):
        return browse(user).get(reverse("monthly-statement"), query).status_code

    assert [status(user, account=lab.chat.pk) for user in (lab.alice, lab.manager, lab.sam, lab.on_call)] == [
        *(200, 200, 403, 403)
    ]
    assert status(lab.alice, account=lab.language.pk, export="xlsx") == 403
    for query in ({"month": "2027-02"}, {"month": "March"}, {"account": "x"}, {"export": "pdf"}):
        assert status(lab.director, **query) == 404


def test_the_exports_add_up_and_keep_text_as_text(office, lab, browse):
    accounts.rename_account(actor=lab.director, account=lab.vision, name="=1+1\x07_x0041_")
    office.code(office.vision, "=SUM(A1)")
    office.code(office.chat, "007")
    office.run(lab.alice, 1, "1h")
    office.run(lab.bob, 1, "20m")
    office.go_to(utc(4, 2))
    office.close(MARCH)
    office.price("1", MARCH)

    def exported(month, kind):
        query = {"month": f"{month:%Y-%m}", "export": kind}
        return browse(lab.director).get(reverse("monthly-statement"), query).getvalue()

    rows = list(csv.DictReader(io.StringIO(exported(APRIL, "csv").decode("utf-8-sig"))))
    assert [(row["kind"], row["funding_code"], row["amount"]) for row in rows] == [
        ("correction", "'=SUM(A1)", "-0.67"),
        ("correction", "'=SUM(A1)", "0.33"),
        ("correction", "007", "-2.00"),
        ("correction", "007", "1.00"),
    ]
    file = io.BytesIO(exported(MARCH, "xlsx"))
    book = openpyxl.load_workbook(file)
    assert list(book["By code"].values)[1:] == [("007", 1, 2, "EUR"), ("=SUM(A1)", 0.3333, 0.67, "EUR")]
    assert ("Total in EUR", 2.67) in book["Statement"].values
    assert {cell.data_type for sheet in book for row in sheet for cell in row} == {"s", "n"}
    with zipfile.ZipFile(file) as archive:
        assert any("=1+1\ufffd_x005F_x0041_" in archive.read(name).decode() for name in archive.namelist())


def test_the_api_gives_a_file_to_a_call_that_accepts_only_that(office, lab, api):
    answer = api(lab.alice).get("/api/v1/monthly-statements/2027-03/csv/", headers={"Accept": "text/csv"})
    assert 'filename="statement-2027-03-language-chat-open.csv"' in answer["Content-Disposition"]


def test_a_request_for_a_booking_is_priced_by_its_times(office, lab):
    office.price("5", APRIL)
    booking = Request(pool=lab.pool, gpus=2, starts_at=utc(3, 31, 23), ends_at=utc(4, 1, 3))
    assert str(PriceBook().cost_of_request(booking)) == "EUR 34.00"


def test_a_sweep_shows_its_cost(office, lab, browse):
    terms = {"project": lab.chat, "pool": lab.pool, "gpus": 1, "slice_s": 3600, "command": "train"}
    sweep = submit_sweep(actor=lab.alice, variations=[{}, {}], **terms)
    lab.dispatch()
    lab.wait("30m")
    assert "EUR 2.00" in browse(lab.sam).get(sweep.get_absolute_url()).text


def test_only_administrators_read_codes_in_the_audit_trail(office, lab, api):
    office.code(office.chat, "GRANT-1")
    assert ["GRANT-1" in api(user).get("/api/v1/audit/").text for user in (lab.director, lab.on_call)] == [
        True,
        False,
    ]


def test_same_queries_however_many_lines_and_requests(office, lab, browse, api):
    clients = {"/statements/": browse(lab.director), "/requests/": browse(lab.director)}
    clients |= dict.fromkeys(["/api/v1/requests/", "/api/v1/monthly-statements/2027-03/"], api(lab.manager))

    def add(user, account):
        office.run(user, 1, "1m")
        lab.ask(user, account)
        counts = []
        for url, client in clients.items():
            client.get(url)
            with CaptureQueriesContext(connection) as queries:
                assert "EUR" in client.get(url).text
            counts.append(len(queries))
        return counts

    few = add(lab.alice, lab.chat)
    office.code(lab.fund(lab.speech, 1), "A")
    assert add(lab.sam, lab.speech) == few


def test_the_terminal_from_a_price_to_a_closed_months_file(lab, gpuportal, connect, time_machine, tmp_path):
    lab.fund_halves()
    assert "no price has begun" in gpuportal(lab.alice, "statement").err
    assert "currency" in gpuportal(lab.director, "prices", "--set", "2.5").err
    assert "EUR 2.50" in gpuportal(lab.director, "prices", "--set", "2.5", "--currency", "EUR").out
    gpuportal(lab.director, "prices", "--set", "9", "--first-day", "2027-03-02")
    assert "9.00" not in gpuportal(lab.director, "prices", "--remove", "--first-day", "2027-03-02").out
    assert "A-1, from its start" in gpuportal(lab.manager, "funding-code", "-p", "language/chat", "A-1").out
    assert gpuportal(lab.alice, "funding-code", "B").code == 1
    sent = gpuportal(lab.alice, "request", "--gpu-hours", 1000, "--funding-code", "B", "Tests.")
    assert "(EUR 2,500.00)" in sent.out
    assert Request.objects.get().funding_code == "B"

    job = lab.start(lab.alice, 2)
    lab.sleep("1h")
    lab.cluster.exit(job)
    lab.dispatch()
    assert "2 GPU-hours (EUR 5.00) charged" in gpuportal(lab.alice, "why", job.pk).out
    shown = gpuportal(lab.alice, "statement").out
    assert re.search(r"2\.0000 +2\.50 +EUR 5\.00.*\nTotal: EUR 5\.00, for 2 GPU-hours", shown)
    assert "Statement of language for 2027-03: open" in gpuportal(lab.manager, "statement", "-o", "a.csv").err

    time_machine.move_to(utc(4, 1))
    assert gpuportal(lab.director, "statement", "--close").code == 2
    assert gpuportal(lab.director, "statement", "2027-03", "--close", "-o", "march.xlsx").code == 0
    assert ("Total in EUR", 5) in openpyxl.load_workbook(tmp_path / "march.xlsx")["Statement"].values
    assert ".csv or .xlsx" in gpuportal(lab.alice, "statement", "-o", "march.pdf").err
    assert "Cannot write" in gpuportal(lab.alice, "statement", "-o", "none/march.csv").err

    portal = connect(lab.manager)
    statement = portal.statement("2027-03", account="language/chat", code="A-1")
    assert statement.closed_at
    assert [total.amount for total in statement.totals] == [Decimal("5.00")]
    assert portal.statement("2027-03", code="").lines == []


def test_a_job_with_several_runs_shows_what_all_of_them_cost(office, lab, browse, api, gpuportal):
    job = lab.start(lab.alice, 2, "8h")
    lab.sleep("1h")
    assert "in all" not in browse(lab.alice).get(job.get_absolute_url()).text
    drill(actor=lab.alice, job=job)
    lab.dispatch()
    lab.cluster.exit(job, 143)
    lab.dispatch()
    lab.dispatch()
    lab.sleep("30m")

    assert job.runs.count() == 2
    assert '3 GPU-hours (<span class="unbroken">EUR 6.00</span>) in all' in (
        browse(lab.sam).get(job.get_absolute_url()).text
    )
    charge = api(lab.sam).get(f"/api/v1/jobs/{job.pk}/charge/").json()
    assert charge == {"gpu_seconds": 10_800, "cost": {"amount": "6.00", "currency": "EUR"}}
    assert "In all, it has been charged 3 GPU-hours (EUR 6.00)." in gpuportal(lab.alice, "why", job.pk).out


def test_a_booking_costs_on_its_form_and_its_page_what_it_is_billed(office, lab, browse, api, gpuportal):
    office.price("5", date(2027, 3, 5))
    terms = {
        "project": lab.chat.pk,
        "pool": lab.pool.pk,
        "gpus": 2,
        "starts_at": "thu 22:00",
        "ends_at": "5h",
    }
    assert "EUR 38.00" in browse(lab.alice).post(reverse("book"), terms, **HTMX).text
    times = ("--from", "thu 22:00", "--until", "5h")
    assert "10 GPU-hours (EUR 38.00)" in gpuportal(lab.alice, "book", "-n", "--gpus", 2, *times).out
    booking = book(lab, 2, "thu 22:00", "5h")
    assert "EUR 38.00" in browse(lab.sam).get(booking.get_absolute_url()).text

    office.go_to(utc(3, 4, 1))  # with a day's notice, the last two hours are refunded
    give_back_booking(actor=lab.alice, booking=booking)
    assert "EUR 18.00" in browse(lab.sam).get(booking.get_absolute_url()).text
    assert api(lab.sam).get(f"/api/v1/bookings/{booking.pk}/use/").json()["cost"]["amount"] == "18.00"
    office.go_to(utc(3, 6))
    assert office.total(MARCH) == "EUR 18.00"


def test_with_no_price_a_booking_shows_no_cost(lab, browse, api):
    lab.fund_halves()
    terms = {"project": lab.chat.pk, "pool": lab.pool.pk, "gpus": 2, "starts_at": "thu", "ends_at": "5h"}
    preview, booking = browse(lab.alice).post(reverse("book"), terms, **HTMX), book(lab, 2, "thu", "5h")
    pages = [browse(lab.alice).get(each.get_absolute_url()) for each in (booking, booking.request)]
    assert "It is charged to" in preview.text
    assert not any(re.search("(?i)cost|price", each.text) for each in (preview, *pages))
    assert api(lab.sam).get(f"/api/v1/bookings/{booking.pk}/use/").json()["cost"] is None
