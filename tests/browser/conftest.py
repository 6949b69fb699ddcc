from contextlib import ExitStack

import pytest

from tests.browser.chromium import launched_chromium, watched_page


@pytest.fixture(scope="module")
def chromium():
    with launched_chromium() as browser:
        yield browser


@pytest.fixture
def new_page(chromium):
    """`new_page(portal)` opens a separate browser profile."""
    with ExitStack() as pages:
        yield lambda portal, **options: pages.enter_context(watched_page(chromium, portal.url, **options))
