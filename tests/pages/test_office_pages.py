"""Asking, deciding, exporting and planning, through the pages."""

import csv
import io

import pytest
from django.core.cache import cache
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test.utils import CaptureQueriesContext

from budgets.models import Allocation, Request
from budgets.services import decisions, moving, outcomes, requests
from gpuportal.core.models import User
from metrics import tasks
from metrics.what_if.replays import start_what_if
from tests.lab import HOUR, days

THIRTY_DAYS = {"first_day": "2027-03-01", "last_day": "2027-03-30"}


def sheet(response):
    return list(csv.DictReader(io.StringIO(response.getvalue().decode("utf-8-sig"))))


def test_the_amount_that_was_typed_last_is_the_one_that_counts(lab, browse):
    lab.fund(lab.language, 9)
    form = THIRTY_DAYS | {"account": lab.chat.pk, "pool": lab.pool.pk, "purpose": "Tests."}
    browse(lab.alice).post(
        "/requests/new/", form | {"gpu_hours": 1, "gpus": 1, "percent": 100, "unit": "percent"}
    )
    browse(lab.alice).post("/requests/new/", form | {"gpus": 2, "draft": ""})
    assert [(asked.weight, asked.state) for asked in Request.objects.order_by("id")] == [
        (9, "pending"),
        (2, "draft"),
    ]
    assert "one of these three ways" in browse(lab.alice).post("/requests/new/", form).text


def test_someone_without_a_project_proposes_one(lab, browse):
    page = browse(lab.outsider).get("/requests/new/", follow=True)
    form = THIRTY_DAYS | {
        "new_project": "audio",
        "account": lab.root.pk,
        "pool": lab.pool.pk,
        "gpus": 1,
        "purpose": "Hear.",
    }
    assert "New project audio" in browse(lab.outsider).post(page.request["PATH_INFO"], form, follow=True).text


def test_one_page_has_all_that_a_manager_decides_on(lab, browse):
    lab.fund(lab.language, 8)
    earlier, siblings = lab.fund(lab.chat, 2), lab.fund(lab.speech, 5)
    outcomes.record_outcome(
        actor=lab.alice, allocation=earlier, kind="paper", title="<i>Attention", link="https://example.org/p"
    )
    lab.start(lab.alice, gpus=2)
    lab.wait("10h")
    asked = lab.ask(lab.alice, lab.chat, hours=3 * 720)
    url = asked.get_absolute_url()

    page = browse(lab.manager).get(url)
    for text in (
        "Ablations.",
        "20 of 1,440",
        "no GPU samples",
        "&lt;i&gt;Attention",
        "speech: 5 GPUs",
        "Pass it up to Lab",
    ):
        assert text in page.text
    traces = browse(lab.manager).get(f"{url}plot/").json()["data"]
    assert [set(trace["y"]) for trace in traces] == [{7}, {3}, {8}]
    assert (
        "It fits: a weight of 1 GPU"
        in browse(lab.manager).post(f"{url}fit/", THIRTY_DAYS | {"gpu_hours": 720}).text
    )

    browse(lab.manager).post(url, page.context["form"].initial | {"approve": "", "take_from": siblings.pk})
    assert "To make room for language/chat" in browse(lab.bob).get(siblings.get_absolute_url()).text


def test_asking_for_changes_needs_a_reason_and_keeps_the_figures(lab, browse):
    asked = lab.ask(lab.bob, lab.vision)
    page = browse(lab.director).post(
        asked.get_absolute_url(), THIRTY_DAYS | {"gpu_hours": 55, "version": 1, "changes": ""}
    )
    assert list(page.context["form"].errors) == ["reason"]
    assert 'value="55"' in page.text


def test_an_allocation_that_ended_unattended_shows_as_ended_everywhere(lab, browse, api):
    allocation = lab.fund(lab.vision, 4, period=days(1))
    asked = lab.ask(lab.bob, lab.vision)
    lab.dispatch()
    lab.sleep("15h")
    bob = browse(lab.bob)
    assert 'class="tag ended"' in bob.get(allocation.get_absolute_url()).text
    assert "h100, ended" in bob.get(asked.get_absolute_url()).text
    for path in ("/", "/allocations/", lab.vision.get_absolute_url()):
        assert allocation.get_absolute_url() not in bob.get(path).text
    assert bob.get("/shares/").context["rows"][-1].weight == 0
    assert api(lab.bob).get(f"/api/v1/allocations/{allocation.pk}/").data["state"] == "ended"


def test_an_export_has_just_the_filtered_rows_and_names_stay_text(lab, browse):
    formula = lab.add_account("=1+1", lab.root, members=[lab.outsider])
    for account, user in ((formula, lab.outsider), (lab.vision, lab.bob)):
        lab.fund(account, 1)
        lab.ask(user, account, purpose="@SUM(A1)")
    [allocation] = sheet(browse(lab.sam).get("/allocations/", {"search": "1+1", "csv": 1}))
    [asked] = sheet(browse(lab.sam).get("/requests/", {"search": "outsider", "state": "pending", "csv": 1}))
    assert (allocation["account"], asked["for"], asked["purpose"]) == ("'=1+1", "'=1+1", "'@SUM(A1)")


def test_an_exported_statement_adds_up_and_gives_times_in_the_portals_zone(lab, browse, settings):
    settings.TIME_ZONE = "Europe/Oslo"
    allocation = lab.fund(lab.vision, hours=100)
    lab.start(lab.bob)
    lab.sleep("77s")
    rows = sheet(browse(lab.sam).get(f"/allocations/{allocation.pk}/statement.csv"))
    assert sum(int(row["gpu_seconds"]) for row in rows) == 100 * HOUR - 77
    assert rows[0]["at"] == "2027-03-01T10:00:00+01:00"


def test_use_from_before_a_first_sign_in_is_theirs_when_they_arrive(lab, browse):
    allocation = lab.fund(lab.vision, 8)
    job = lab.start(lab.bob, name="early-bird")
    lab.sleep("3h")
    lab.cluster.exit(job)
    lab.dispatch()
    assert User.objects.get(username="bob").last_login is None

    assert "early-bird" in browse(lab.bob).get("/").text
    assert browse(lab.bob).get(allocation.get_absolute_url()).context["members"] == [(lab.bob, 3 * HOUR)]


def test_preferences_mute_what_is_unticked(lab, browse):
    browse(lab.bob).post(
        "/notifications/preferences/", {"email": "bob@example.org", "wanted": ["job_failed"]}
    )
    lab.bob.refresh_from_db()
    assert (lab.bob.email, "job_failed" in lab.bob.muted, "budget_low" in lab.bob.muted) == (
        "bob@example.org",
        False,
        True,
    )


@pytest.fixture
def rollover(lab, browse):
    lab.fund_halves()
    lab.add_account("=1+1", lab.root, members=[lab.outsider])
    url = f"/accounts/{lab.root.pk}/rollover/"
    form = {"pool": lab.pool.pk, "first_day": "2027-03-31", "last_day": "2027-06-30"}
    return lambda **fields: browse(lab.director).post(url, form | fields)


def test_a_changed_table_is_shown_before_it_is_applied(lab, rollover):
    change = {f"weight-{lab.language.pk}": "6"}
    unseen = rollover(apply="", fingerprint=rollover(preview="").context["table"].fingerprint, **change)
    assert "not as you last saw it" in unseen.text
    assert Allocation.objects.count() == 3

    assert rollover(apply="", fingerprint=unseen.context["table"].fingerprint, **change).status_code == 302
    assert lab.chat.allocations.latest("id").granted == 6 * 92 * 24 * HOUR


def test_a_table_goes_through_a_spreadsheet_and_back(lab, rollover):
    exported = rollover(export="").getvalue().decode()
    edited = exported.replace("language,8.0", "language,6").replace("'=1+1,0.0", "'=1+1,2")
    page = rollover(**{"import": ""}, sheet=SimpleUploadedFile("plan.csv", edited.encode()))
    rows = {row.account.name: (row.weight, value, error) for row, value, error in page.context["rows"]}
    assert rows == {
        "=1+1": (2, "2", ""),
        "language": (6, "6", ""),
        "chat": (6, "", ""),
        "speech": (0, "", ""),
        "vision": (8, "", ""),
    }

    bad = rollover(
        **{"import": ""}, sheet=SimpleUploadedFile("plan.csv", b"account,weight\nvision,1\nnope,1\n")
    )
    assert "plan.csv, line 3" in bad.text
    assert not any(row.is_changed for row in bad.context["table"].rows)


def test_each_page_makes_the_same_queries_at_ten_times_the_rows(lab, browse):
    lab.fund(lab.language, 8)
    allocation = lab.fund(lab.chat, 4)
    asked, numbers = lab.ask(lab.alice, lab.chat, hours=6 * 720), iter(range(100))

    def add_rows(count):
        for _ in range(count):
            person = User.objects.create_user(f"person{next(numbers)}", is_trusted=True)
            project = lab.add_account(person.username, lab.language, members=[person])
            group = lab.add_account(person.username, lab.root, manager=person)
            lab.chat.memberships.create(user=person)
            lab.fund(group, 0.1, period=days(30 + group.pk))
            lab.fund(project, 0.1)
            decisions.approve_request(actor=lab.manager, request=lab.ask(person, lab.chat, hours=1))
            lab.ask(person, project)
            requests.comment(actor=person, request=asked, text="Me too.")
            outcomes.record_outcome(actor=person, allocation=allocation, kind="model", title="A model")
            moving.transfer(actor=lab.manager, allocation=allocation, to=project, gpu_hours=1, reason="Test.")
            job = lab.start(person, project=lab.chat)
            lab.sleep("1m")
            lab.cluster.exit(job)
            lab.dispatch()
        tasks.simulate_what_if(start_what_if(actor=lab.manager, request=asked).pk)

    def count_queries():
        subjects = [asked, allocation, lab.language.allocations.get(), lab.chat, lab.language, lab.root]
        paths = [subject.get_absolute_url() for subject in subjects]
        paths += [
            "/",
            "/requests/",
            "/requests/new/",
            "/allocations/",
            "/shares/",
            "/people/",
            "/notifications/",
        ]
        paths += ["/requests/?csv=1", "/allocations/?csv=1", f"/allocations/{allocation.pk}/plot/"]
        paths += [
            f"/allocations/{allocation.pk}/transfer/",
            f"/requests/{asked.pk}/plot/",
            "/pools/h100/plot/",
        ]
        paths += [f"/accounts/{each.pk}/rollover/" for each in (lab.root, lab.language)]
        paths += [f"/accounts/{lab.language.pk}/{page}/" for page in ("what-to-move", "standing-approval")]
        paths += [
            f"/admin/budgets/{model}/" for model in ("request", "allocation", "ledgerentry", "membership")
        ]
        counts = {}
        for user in (lab.alice, lab.manager, lab.director):
            client = browse(user)
            for path in paths:
                cache.clear()
                with CaptureQueriesContext(connection) as queries:
                    if client.get(path).status_code == 200:
                        counts[user.username, path] = len(queries)
        assert {path for _, path in counts} == set(paths)
        return counts

    add_rows(1)
    few = count_queries()
    add_rows(9)
    assert count_queries() == few
    of_manager = [count for (user, _), count in few.items() if user == "manager"]
    expected = [41, 35, 42, 26, 34, 23, 31, 18, 20, 28, 22, 11, 11, 2, 13, 22, 22, 11, 16, 45, 24, 14]
    assert of_manager == expected
