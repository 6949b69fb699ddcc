"""The demo, as a visitor meets it."""

import re
import time
from datetime import UTC, datetime, timedelta

import pytest
from playwright.sync_api import expect

from tests.browser.chromium import watched_page
from tests.browser.steps import follow, press, sign_in_as
from tests.portal_process import PortalProcess

pytestmark = pytest.mark.browser


@pytest.fixture(scope="module")
def demo():
    with PortalProcess(demo=True) as portal:
        yield portal


@pytest.fixture(scope="module")
def page(demo, chromium):
    """One for all tests, since a new browser profile takes seconds to compile plotly.js."""
    with watched_page(chromium, demo.url) as page:
        yield page


def test_the_map_shows_a_card_finds_a_project_and_goes_back_in_time(page):
    sign_in_as(page, "On-call")
    follow(page, "GPUs")
    page.get_by_role("link", name="virtual-2 GPU 3").hover()
    expect(page.get_by_role("tooltip")).to_contain_text("virtual-2 GPU 3")

    page.get_by_label("As of").fill((datetime.now(UTC) - timedelta(days=3)).strftime("%Y-%m-%dT%H:%M"))
    page.get_by_role("searchbox").fill("language")
    press(page, "Show")
    expect(page.locator("main")).to_contain_text("This is the past")
    expect(page.locator(".block:not(.dim)").first).to_contain_text(re.compile("pretraining|reasoning"))
    page.locator(".block:not(.dim) .spots a").first.hover()
    expect(page.get_by_role("tooltip")).to_contain_text("language/")


def test_a_request_goes_through_changes_approval_top_up_and_transfer(demo, page, new_page):
    researcher, manager = sign_in_as(page, "Researcher"), sign_in_as(new_page(demo), "Manager")
    expect(manager.get_by_role("link", name="Decide")).to_have_count(4)
    hours, gpus, percent = (researcher.get_by_label(name).first for name in ("GPU-hours", "or GPUs", "or %"))

    follow(researcher, "Ask for GPU-hours")
    researcher.get_by_label("For", exact=True).select_option(label="language/reasoning")
    gpus.fill("2")
    expect(hours).to_have_value("1440")
    expect(percent).to_have_value("12.5")
    percent.fill("25")
    expect(gpus).to_have_value("4")
    expect(researcher.get_by_label("What this means")).to_contain_text("To be decided by Max Manager")
    researcher.get_by_label("Purpose").fill("A larger proof search.")
    press(researcher, "Send request")

    manager.goto(researcher.url)
    expect(manager.locator("#decision")).to_contain_text("language has 3 GPUs left")
    expect(manager.get_by_label("Take the missing 1 GPU from")).to_contain_text("pretraining")
    manager.get_by_label("Reason").fill("Could you do with half?")
    press(manager, "Ask for changes")

    researcher.reload()
    follow(researcher, "Edit and send")
    expect(researcher.locator("main")).to_contain_text("Could you do with half?")
    hours.fill("1440")
    press(researcher, "Send request")

    manager.reload()
    press(manager, "Simulate these figures")
    expect(manager.locator("#what-if")).to_contain_text("This is a simulation", timeout=120_000)
    expect(manager.locator("#what-if").get_by_role("row", name="reasoning")).to_be_visible()
    manager.get_by_label("GPU-hours", exact=True).fill("720")
    expect(manager.locator("#decision")).to_contain_text("It fits: a weight of 1 GPU")
    press(manager, "Approve")
    follow(manager, "See the allocation")

    researcher.goto(allocation := manager.url)
    follow(researcher, "Top up")
    expect(researcher.get_by_label("Purpose")).to_have_value("A larger proof search.")
    hours.fill("360")
    press(researcher, "Send request")
    manager.goto(researcher.url)
    press(manager, "Approve")

    manager.goto(allocation)
    expect(manager.get_by_role("row", name="Grants")).to_contain_text("1,080")
    follow(manager, "Transfer")
    manager.get_by_label("GPU-hours").fill("500")
    manager.get_by_label("Reason").fill("Their deadline is first.")
    press(manager, "Transfer")
    expect(manager.get_by_role("heading", level=1)).to_contain_text("language/pretraining")
    expect(manager.get_by_role("row", name="Transfers")).to_contain_text("1,800,000")

    follow(researcher, "Notifications")
    expect(researcher.locator("main")).to_contain_text("moved 500 GPU-hours from language/reasoning")


def test_its_jobs_compete_checkpoint_and_resume(page):
    sign_in_as(page, "On-call")
    follow(page, "Jobs")
    resumed = page.get_by_label("Running jobs").get_by_role("row").filter(has_text=re.compile(r"run \d"))
    resumed.get_by_role("link").first.click(timeout=120_000)
    expect(page.locator("[data-log]")).to_contain_text("Resuming from the checkpoint")


def test_a_job_runs_in_its_booking(page):
    sign_in_as(page, "On-call")
    follow(page, "GPUs")
    page.get_by_role("link", name=re.compile("proof-search.*booking 1")).click(timeout=120_000)
    expect(page.locator("#status")).to_contain_text("It runs in booking 1, and costs nothing more")


def test_a_region_sends_its_last_stamp_and_stays_as_it_is_while_that_holds(demo, new_page):
    page, sent = sign_in_as(new_page(demo), "Researcher"), []

    def answer(route):
        sent.append(route.request.headers["live-stamp"])
        if len(sent) == 1:
            since = int(time.time()) - 5
            route.fulfill(
                body=f'<p>Drawn <span data-since="{since}"></span></p>', headers={"Live-Stamp": "new"}
            )
        else:
            route.fulfill(status=204)

    follow(page, "Jobs")
    page.route(page.url, answer)
    expect(page.get_by_text(re.compile(r"Drawn 1\ds"))).to_be_visible()
    assert re.fullmatch(r"\d+\.\w+\.\w+", sent[0])
    assert set(sent[1:]) == {"new"}
    expect(page.locator("#offline")).to_be_hidden()


def test_back_and_the_button_again_plans_one_window(page):
    sign_in_as(page, "On-call")
    page.goto("/repairs/")
    windows = page.get_by_role("button", name="Call it off")
    planned = windows.count()
    page.goto("/repairs/demo/maintenance/")
    start = datetime.now(UTC) + timedelta(days=30)
    for label, at in (("From", start), ("Until", start + timedelta(hours=1))):
        page.get_by_label(label).fill(at.strftime("%Y-%m-%dT%H:%M"))
    page.get_by_label("Reason").fill("New cables.")
    press(page, "Plan it")
    expect(windows).to_have_count(planned + 1)

    page.go_back()
    expect(page.get_by_label("Reason")).to_have_value("New cables.")
    press(page, "Plan it")

    expect(page).to_have_url(re.compile(r"/repairs/\?"))
    expect(windows).to_have_count(planned + 1)


def test_on_call_resumes_a_node_from_the_shared_part_of_the_home_page(page):
    sign_in_as(page, "On-call")
    follow(page, "GPUs")
    page.get_by_role("link", name="Drain virtual-1", exact=True).click()
    page.get_by_label("Reason").fill("A loose cable.")
    press(page, "Drain")
    page.goto("/")
    drained = page.get_by_role("listitem").filter(has_text="A loose cable.")
    drained.get_by_role("button", name="Resume").click()
    expect(page.get_by_role("status").filter(has_text="virtual-1")).to_be_visible()
    page.goto("/")
    expect(drained).to_have_count(0)
