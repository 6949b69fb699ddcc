import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Other tests run at the same time, and a page may wait for them.
TIMEOUT_MS = 60_000

expect.set_options(timeout=TIMEOUT_MS)


@pytest.fixture(scope="module")
def chromium():
    names = ("chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Browser tests need Chromium on the PATH: apt-get install chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@pytest.fixture
def new_page(chromium):
    """`new_page(portal)` opens a separate browser profile.

    A script error, a server error or an outside request fails the test.
    """
    contexts, problems = [], []

    def open_page(portal, **options):
        contexts.append(context := chromium.new_context(base_url=portal.url, **options))
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("response", lambda response: response.status >= 500 and problems.append(response.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", lambda error: problems.append(error))
        page.on(
            "console",
            lambda message: "Content Security Policy" in message.text and problems.append(message.text),
        )
        page.on("request", lambda request: request.url.startswith(portal.url) or problems.append(request.url))
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert problems == []
