"""The demo, as a visitor meets it."""

import pytest
from playwright.sync_api import expect

from tests.portal_process import PortalProcess

pytestmark = pytest.mark.browser
PAGES = ["/", "/jobs/", "/jobs/new/", "/jobs/1/", "/gpus/", "/allocations/", "/allocations/4/", "/requests/"]
PAGES += ["/requests/1/", "/requests/new/", "/shares/", "/accounts/2/", "/rules/", "/profile/"]


def test_the_demo_fits_a_phone_while_its_jobs_compete_checkpoint_and_resume(new_page):
    with PortalProcess(demo=True) as portal:
        page = new_page(portal, viewport={"width": 360, "height": 740}, color_scheme="dark")
        page.goto("/")
        page.get_by_role("button", name="Manager").click()
        expect(page.get_by_role("link", name="Decide")).to_have_count(3)
        for path in PAGES:
            assert page.goto(path).ok
            assert page.evaluate("document.documentElement.scrollWidth") <= 360, path

        page.get_by_role("button", name="Sign out").click()
        page.get_by_role("button", name="On-call").click()
        page.goto("/jobs/")
        resumed = page.get_by_label("Running jobs").get_by_role("row").filter(has_text="run 2")
        resumed.get_by_role("link").first.click(timeout=120_000)
        expect(page.locator("[data-log]")).to_contain_text("Resuming from the checkpoint")
