import json
import re
from io import StringIO

import pytest
from django.core.management import call_command
from playwright.sync_api import expect

from scheduling.simulator.report.timeline import FREE, MOST_COLOURS, MOST_COLUMNS, MOST_ROWS, Timeline
from scheduling.simulator.workload import SimulatedRun, Workload, WorkloadJob
from tests.browser.chromium import launched_chromium

from .workloads import HEADER, write_workload

MARKUP = "<i>R&amp;D %{x}"


def report(folder, *options):
    path = folder / "report.html"
    call_command("simulate", str(folder), "--report", str(path), *options, stdout=StringIO())
    return path


def chart_data(html):
    return json.loads(re.search(r'id="chart-data"[^>]*>(.*?)</script>', html)[1])


def run(account, start, end, placement):
    job = WorkloadJob(account, start, end - start, sum(placement.values()), account, "ada", 900)
    return SimulatedRun(job, start, end, placement, "done")


def test_a_cell_goes_to_its_main_holder_unless_it_is_mostly_free():
    runs = [run("vision", 0, 13, {0: 8}), run("speech", 13, 34, {0: 8}), run("speech", 0, 20, {1: 3})]
    workload = Workload([each.job for each in runs], {"vision": 9, "speech": 7}, 2, 8, 10 * MOST_COLUMNS)
    first, second = Timeline(workload).grid(runs)
    assert first[:5] == [0, 1, 1, FREE, FREE]
    assert set(second) == {FREE}


def test_the_timeline_stays_small_on_a_large_cluster_with_many_projects():
    runs = [run(f"p{n:02}", 0, 10**6, dict.fromkeys(range(50 * n, 50 * n + 50), 8)) for n in range(20)]
    chart = Timeline(Workload([each.job for each in runs], {}, 1000, 8, 10**7)).chart({"fifo": runs})
    grid = chart["grids"]["fifo"]
    assert (len(grid), len(grid[0]), len(chart["projects"])) == (MOST_ROWS, MOST_COLUMNS, MOST_COLOURS)
    assert (grid[0][0], grid[-1][0]) == (0, MOST_COLOURS)


def test_a_report_of_one_policy_has_its_figures_and_charts(tmp_path):
    html = report(write_workload(tmp_path), "--policy=fifo").read_text()
    charts = chart_data(html)
    assert "Owed hours delivered" in html
    assert charts["policies"] == ["fifo"]
    assert [(size["gpus"], size["p50_text"]) for size in charts["waits"]["fifo"]] == [
        ("2–4", "1h 43m"),
        ("5–8", "0s"),
    ]
    assert [each["account"] for each in charts["deliveries"]["fifo"]] == ["lab", "lab/speech", "lab/vision"]


def test_a_report_sets_both_futures_side_by_side(tmp_path):
    html = report(write_workload(tmp_path), "--saves=unknown").read_text()
    assert chart_data(html)["policies"] == ["fairshare, nobody saves", "fairshare, everybody saves"]
    assert all(name in html for name in ("Goodput", "Thrown away", "Most restarts from nothing"))


def test_a_workload_of_spare_jobs_has_a_timeline_alone(tmp_path):
    html = report(write_workload(tmp_path, jobs=HEADER + "a,0,900,8,lab/vision,ada,0")).read_text()
    assert 'id="timeline"' in html
    assert 'id="deliveries"' not in html


@pytest.mark.browser
def test_the_report_draws_offline_and_names_stay_text(tmp_path):
    jobs = HEADER + f"a,0,9000,8,{MARKUP},ada,9000\nb,100,500,8,</script>,bo,900\n"
    path = report(write_workload(tmp_path, jobs=jobs), "--compare")
    with launched_chromium() as browser:
        page = browser.new_page(offline=True)
        requests, errors = [], []
        page.on("request", lambda request: requests.append(request.url))
        page.on("pageerror", lambda error: errors.append(error))
        page.goto(path.as_uri())

        expect(page.locator("#timeline image")).to_have_count(3)
        expect(page.locator("#deliveries .ytick text").last).to_have_text(MARKUP)
        expect(page.locator("tbody th", has_text=MARKUP)).to_have_count(1)
        page.get_by_role("button", name=MARKUP).click()
        expect(page.get_by_role("button", pressed=True)).to_have_text(MARKUP)

        # The first job takes the first node, in the timeline's top left corner.
        page.locator("#timeline .nsewdrag").first.hover(position={"x": 4, "y": 4})
        expect(page.locator("#timeline .hovertext")).to_contain_text(MARKUP)

    assert errors == []
    assert [url for url in requests if not url.startswith("data:")] == [path.as_uri()]
