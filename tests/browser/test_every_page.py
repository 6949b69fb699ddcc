"""Every page passes axe-core, fits a phone and leaves the console clean, in light and in dark."""

import pytest
from axe_playwright_python.base import AXE_SCRIPT
from django.conf import settings
from playwright.sync_api import expect

from gpuportal.core.services import people
from gpuportal.core.services.password_links import new_password_path
from tests.browser.busy_lab import make_busy
from tests.browser.chromium import launched_chromium, watched_page
from tests.browser.tour import paths_of, routes, visit_as, visits_to
from tests.fake_cluster import node

pytestmark = pytest.mark.accessibility
# Between them they have both layouts and both sets of colours.
SCREENS = {"light": {"width": 1280, "height": 800}, "dark": {"width": 360, "height": 740}}
STILL_LOADING = ".htmx-request, .plot:not(.nothing, .js-plotly-plot), #swagger-ui:not(:has(.opblock))"
# Colours fade from one scheme to the other, and would be measured halfway.
END_FADES = "document.getAnimations().forEach((each) => each instanceof CSSTransition && each.finish())"
FIND_VIOLATIONS = "axe.run({resultTypes: ['violations']}).then((results) => results.violations)"
# The words before an argument in routes that only take a POST, or only redirect.
NO_PAGES = ["demo", "tokens", "machine-tokens", "outcomes", "members", "groups", "maintenance"]
NO_PAGES += ["exemptions", "subscribe", "unsubscribe", "notifications", "secrets", ""]
NO_PAGES += ["standing-approvals", "deputies", "prices"]


def faults_in(page):
    expect(page.locator(STILL_LOADING)).to_have_count(0)
    page.evaluate(AXE_SCRIPT)
    for scheme, size in SCREENS.items():
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size(size)
        page.evaluate(END_FADES)
        for violation in page.evaluate(FIND_VIOLATIONS):
            first = violation["nodes"][0]
            yield f"{scheme}: {violation['id']} at {first['target']}. {first['failureSummary']}"
        if (width := page.evaluate("document.documentElement.scrollWidth")) > size["width"]:
            yield f"it is {width} pixels wide on a screen of {size['width']}"


def check(live_server, visits, *, then=lambda page: None):
    found, errors = [], []
    with launched_chromium() as browser, watched_page(browser, live_server.url) as page:
        page.on("console", lambda message: message.type == "error" and errors.append(message))
        for visit in visits:
            cookie = {"name": settings.SESSION_COOKIE_NAME, "value": visit.session, "url": live_server.url}
            page.context.add_cookies([cookie])
            page.goto(visit.path)
            then(page)
            faults = list(faults_in(page))
            # Chromium reports a page's own 403 or 404 there too.
            faults += [error.text for error in errors if error.location["url"] != page.url]
            errors.clear()
            found += [f"{visit.path} for {visit.username}, {fault}" for fault in faults]
    assert visits
    assert not found, "\n".join(found)


def test_every_route(lab, live_server):
    subjects = make_busy(lab) | {word: [] for word in [*NO_PAGES, "welcome", "password"]}
    subjects["help"] = ["tutorial/demo.md", "glossary.md"]
    cast = [lab.alice, lab.manager, lab.on_call, lab.director, lab.outsider, None]
    visits = [visit for route in routes() for visit in visits_to(paths_of(route, subjects), cast)]
    assert {"/", "/sign-in/", "/jobs/new/"} <= {visit.path for visit in visits}
    check(live_server, visits)


def test_searches_the_past_and_refusals(lab, live_server):
    make_busy(lab)
    paths = ["/gpus/?q=alice", "/gpus/?colour=use", "/gpus/?colour=time", "/gpus/?at=2027-03-01T10:00"]
    paths += ["/gpus/?at=soon", "/jobs/?search=nothing", "/nowhere/", "/settings/"]
    links = [new_password_path(lab.outsider), "/password/MQ/used/"]
    check(
        live_server,
        [*(visit_as(lab.alice, path) for path in paths), *(visit_as(None, each) for each in links)],
    )


def test_the_pages_that_libraries_draw(lab, live_server):
    make_busy(lab)
    paths = [
        "/api/v1/",
        "/admin/",
        "/admin/scheduling/job/",
        "/admin/scheduling/job/1/change/",
        "/admin/core/user/",
    ]
    check(live_server, [visit_as(lab.director, path) for path in paths])


def test_forms_that_are_sent_back_with_errors(lab, live_server):
    def send_it_blank(page):
        page.locator("main form").first.evaluate("form => form.noValidate = true")
        page.locator("main button.primary").click()
        expect(page.get_by_role("alert").first).to_be_visible()

    visits = [visit_as(lab.alice, path) for path in ("/jobs/new/", "/requests/new/", "/password/")]
    check(live_server, visits, then=send_it_blank)


@pytest.mark.parametrize("nodes", [40, 300])
def test_the_map_of_a_large_pool(lab, cluster, live_server, nodes):
    cluster.nodes = {f"gpu-{number:03}": node(f"gpu-{number:03}") for number in range(nodes)}
    lab.fund_halves()
    lab.dispatch()
    lab.start(lab.alice, 64)
    lab.start(lab.bob, 3)
    lab.start(lab.sam, 12, funded=False)
    check(live_server, [visit_as(lab.on_call, f"/gpus/?colour={by}") for by in ("account", "time")])


def test_a_portal_that_is_not_set_up(live_server):
    check(live_server, [visit_as(None, "/"), visit_as(None, people.welcome_path())])
    first = people.create_first_administrator(username="boss", password="a long enough phrase")
    check(live_server, [visit_as(first, "/"), visit_as(first, "/jobs/")])
