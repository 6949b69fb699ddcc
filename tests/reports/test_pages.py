import csv
import json

import pytest

from budgets.services.accounts import remove_member
from gpuportal.core.services.delivery import deliver_due
from metrics import tasks
from metrics.pyramid.figures import LEVELS
from metrics.reports.tables import TABLES
from tests.lab import HOUR, news

NAME = "=<b>train</b>"


@pytest.fixture
def busy(lab):
    lab.fund_halves()
    lab.cluster.change_node("n2", closed_because="A <fan>")
    lab.start(lab.bob, 8, "8h", name=NAME)
    lab.submit(lab.alice, 4)
    lab.wait("1h")
    return lab


def rows(client, name, **query):
    return list(
        csv.DictReader(client.get(f"/reports/{name}.csv", query).getvalue().decode("utf-8-sig").splitlines())
    )


def listed(client, name, **query):
    return json.loads(client.get(f"/api/v1/reports/h100/{name}/", query).getvalue())


def test_each_level_has_its_definition_and_opens_onto_its_cause(busy, browse):
    client = browse(busy.sam)
    page = client.get("/reports/").text
    assert all(
        level.question in page and f"/reports/{name}/?pool=h100" in page for name, level in LEVELS.items()
    )
    assert "8 of 16 GPU-hours were down" in page
    assert "no samples of the 8 GPU-hours" in page
    assert "0 GPU-hours were idle" not in page
    assert "A &lt;fan&gt;" in client.get("/reports/availability/").text
    assert "No healthy GPU stood empty" in client.get("/reports/occupancy/").text
    assert "Worst served: language, with 0%" in client.get("/reports/impact/").text
    assert "=&lt;b&gt;train" in client.get("/reports/utilization/").text
    assert "train" not in client.get("/reports/utilization/", {"account": busy.chat.pk}).text
    assert client.get("/reports/mood/").status_code == 404


def test_the_plot_and_the_files_add_up(busy, browse):
    client = browse(busy.sam)
    bars = client.get("/reports/hours/plot/").json()["data"]
    assert [sum(bar["x"][0] for bar in bars if bar["y"] == [row]) for row in ("Installed", "Held")] == [16, 8]
    assert [line["y"][-1] for line in client.get("/reports/trends/plot/").json()["data"]][::3] == [50, None]

    [summary] = rows(client, "summary", account=busy.chat.pk)
    parts = ("down", "empty", "held_by_others", "outside", "spare", "refunded", "funded")
    assert sum(int(summary[f"{part}_gpu_seconds"]) for part in parts) == 16 * HOUR
    assert all(rows(client, name) for name in TABLES)
    assert rows(client, "jobs")[0]["name"].startswith(f"'{NAME}")


@pytest.mark.parametrize(
    ("query", "cause"),
    [
        ({"first_day": "2027-02-10", "last_day": "2027-02-01"}, "before the first"),
        ({"first_day": "2028-01-01"}, "has not come yet"),
        ({"last_day": "0001-01-01"}, "year 2000"),
        ({"first_day": "2001-01-01"}, "3,660 days at most"),
        ({"first_day": "soon"}, "first_day"),
        ({"account": "9" * 30}, "account"),
    ],
)
def test_a_bad_choice_is_explained(lab, browse, api, query, cause):
    for answer in (browse(lab.sam).get("/reports/", query), api(lab.sam).get("/api/v1/reports/h100/", query)):
        assert answer.status_code == 400
        assert cause in answer.text


def test_the_api(busy, api):
    client = api(busy.sam)
    whole = client.get("/api/v1/reports/h100/").json()
    assert (whole["figures"]["availability_pct"], whole["figures"]["utilization_pct"]) == (50, None)
    assert len(whole["trend"]) == 7
    for account in ("language/chat", busy.chat.pk):
        [own] = client.get("/api/v1/reports/h100/", {"account": account}).json()["accounts"]
        assert own["short_gpu_seconds"] == 4 * HOUR
    assert [node["down_gpu_seconds"] for node in client.get("/api/v1/reports/h100/nodes/").json()] == [
        0,
        8 * HOUR,
    ]
    [outage] = listed(client, "outages")
    assert (outage["node"], outage["gpus"], outage["reason"], outage["ends_at"]) == ("n2", 8, "A <fan>", None)
    assert listed(client, "jobs")[0]["unknown_gpu_seconds"] == 8 * HOUR


def test_a_manager_who_asks_is_mailed_once_a_week_for_as_long_as_they_manage(
    busy, browse, settings, mailoutbox
):
    settings.SENDS_MAIL, busy.manager.email = True, "manager@example.org"
    busy.manager.save()
    client = browse(busy.manager)
    assert "Send me this weekly" not in client.get("/reports/").text
    assert "Weekly report on language" in client.get("/reports/").text
    page = client.post(f"/reports/subscribe/h100/{busy.language.pk}/", follow=True).text
    assert "Stop the weekly report" in page

    for passing in ("1s", "1d", "6d", "1h"):
        busy.sleep(passing)
        tasks.report()
        deliver_due()
    first, second = mailoutbox
    assert "Nothing was recorded" in first.body
    assert second.subject.startswith("[GPU Portal] Weekly report on language in h100, 1 Mar to 7 Mar 2027.")
    assert "Availability: 50.0%" in second.body
    assert "Short of what was owed, in GPU-hours: language, 636" in second.body
    assert "first_day=2027-03-01&last_day=2027-03-07" in second.body

    remove_member(actor=busy.director, account=busy.language, user=busy.manager)
    busy.sleep("7d")
    tasks.report()
    assert sum("Weekly" in text for text in news(busy.manager)) == 2
