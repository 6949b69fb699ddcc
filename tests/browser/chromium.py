"""The Chromium on the PATH, driven by Playwright."""

import shutil
from contextlib import contextmanager

import pytest
from playwright.sync_api import expect, sync_playwright

QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync", "--disable-quic"]
# Other tests run at the same time, and a page may wait for them.
TIMEOUT_MS = 60_000

expect.set_options(timeout=TIMEOUT_MS)


@contextmanager
def launched_chromium():
    """Inside this block an event loop runs, so Django refuses to use the database."""
    # The headless shell draws the same pages, for half of the CPU time.
    names = ("chromium-headless-shell", "chromium", "chromium-browser", "google-chrome")
    path = next(filter(None, map(shutil.which, names)), None)
    if path is None:
        pytest.skip("Browser tests need Chromium on the PATH: apt-get install chromium-headless-shell")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path, args=QUIET)


@contextmanager
def watched_page(browser, url, **options):
    """A script error, a breach of the content security policy, a 500 or an outside request fails the test."""
    problems = []

    def hear(message):
        # A portal that is stopped on purpose is an error in the console too.
        if "Content Security Policy" in message.text:
            problems.append(message.text)

    with browser.new_context(base_url=url, **options) as context:
        context.set_default_timeout(TIMEOUT_MS)
        page = context.new_page()
        page.on("response", lambda response: response.status >= 500 and problems.append(response.url))
        page.on("dialog", lambda dialog: dialog.accept())
        page.on("pageerror", lambda error: problems.append(error))
        page.on("console", hear)
        page.on("request", lambda request: request.url.startswith(url) or problems.append(request.url))
        yield page
    assert problems == []
