"""A report's files and its API: whole, and with one meaning for each amount's name."""

from collections import defaultdict

import pytest

from gpuportal.core.web import exports
from metrics.models import RunActivity
from metrics.pyramid import job_uses
from metrics.reports.tables import TABLES
from scheduling.services import runs
from tests.gpu_map.test_as_of import past_work
from tests.lab import HOUR, last_run

from .test_pages import listed, rows
from .test_pyramid import MONDAY


@pytest.fixture
def uneven(lab):
    """Bob gets more than he is owed. Alice gets less on one day, and more on the next."""
    lab.fund_halves()
    past_work(lab, "carol", 1, ["n1"])
    bob = lab.start(lab.bob, 8, "8h"), lab.start(lab.bob, 4, "8h")
    lab.start(lab.sam, funded=False)
    lab.submit(lab.alice, 8), lab.submit(lab.alice, 4)
    lab.wait("6h")
    RunActivity.objects.create(run=last_run(bob[1]), day=MONDAY, busy_gpu_seconds=HOUR, idle_gpu_seconds=HOUR)
    runs.emergency_stop(actor=lab.on_call, job=bob[0], reason="Fire.", at_once=True)
    lab.cluster.exit(bob[1])
    lab.wait("3s", every="1s")
    lab.wait("12h")
    return lab


def totals_by_name(tables):
    totals = defaultdict(set)
    for table in filter(None, tables):
        for name in (name for name in table[0] if name.endswith("_gpu_seconds")):
            if cells := [int(row[name]) for row in table if row[name] not in ("", None)]:
                totals[name].add(sum(cells))
    return totals


def test_an_amount_has_one_total_in_every_file_and_in_the_api(uneven, browse, api):
    browser, client = browse(uneven.sam), api(uneven.sam)
    for query in ({}, {"account": uneven.language.pk}):
        answer = client.get("/api/v1/reports/h100/", query).json()
        tables = [rows(browser, name, **query) for name in TABLES]
        tables += [[answer["figures"]], answer["trend"], answer["accounts"], answer["groups"]]
        tables += [listed(client, name, **query) for name in ("nodes", "jobs")]

        totals = totals_by_name(tables)

        assert {name: found for name, found in totals.items() if len(found) > 1} == {}
        assert all(min(totals[f"{name}_gpu_seconds"]) for name in ("delivered", "group_owed", "held"))


def test_the_jobs_export_has_every_job_however_few_the_page_lists(uneven, browse, api, monkeypatch):
    monkeypatch.setattr(job_uses, "MOST_JOBS", 1)
    monkeypatch.setattr(exports, "BATCH", 2)
    browser = browse(uneven.sam)

    in_file, in_api = rows(browser, "jobs"), listed(api(uneven.sam), "jobs")

    assert [row["name"] for row in in_file] == [row["name"] for row in in_api]
    order = [(row["idle_gpu_seconds"], row["unknown_gpu_seconds"]) for row in in_api]
    assert (len(order), order[0][0]) == (6, HOUR)
    assert order == sorted(order, reverse=True)
    assert len(browser.get("/reports/utilization/").context["rows"]) == 3


def test_an_export_reads_its_rows_only_as_it_is_sent():
    numbers = iter(range(10 * exports.BATCH))
    pieces = iter(exports.csv_response("numbers", ["n"], ([number] for number in numbers)))

    assert (next(pieces) + next(pieces)).decode("utf-8-sig").startswith("n\r\n0\r\n")
    assert next(numbers) <= exports.BATCH
