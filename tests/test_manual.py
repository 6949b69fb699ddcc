"""What the manual points at exists, and the portal serves it."""

import re
from pathlib import Path

import pytest
from django.urls import get_resolver, reverse

from gpuportal.cli import build_parser
from gpuportal.manual import help_links, pages

ROOT = Path(__file__).resolve().parent.parent
PAGES = sorted([*ROOT.glob("*.md"), *ROOT.glob("docs/**/*.md")])
FOLDERS = "benchmarks|budgets|deploy|docs|examples|gpuportal|metrics|scheduling|static|templates|tests"
# Where a page's short paths start from.
BASES = {
    "planner.md": ["scheduling/planner", "tests/planner"],
    "bookings.md": ["scheduling/planner/bookings"],
    "architecture.md": ["scheduling/dispatcher"],
    "experiment.md": ["examples/study"],
}
READERS_OWN_FILES = {"export.py", "publish.py", "hello.py"}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def leads_somewhere(link, page):
    path, _, anchor = link.partition("#")
    target = page.parent / path if path else page
    return target.exists() and (not anchor or anchor in anchors_of(target))


@every_page
def test_links_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:)([^)]+)\)", page.read_text())
    assert [link for link in links if not leads_somewhere(link, page)] == []


@every_page
def test_files_and_folders_that_are_named_exist(page):
    text = page.read_text()
    paths = re.findall(rf"(?<![\w/.-])(?:{FOLDERS})/[\w/-]+(?:\.\w+|/(?=`))", text)
    paths += set(re.findall(r"`([\w/]+\.py)`", text)) - READERS_OWN_FILES
    bases = [ROOT, *(ROOT / base for base in BASES.get(page.name, []))]
    assert [path for path in paths if not any((base / path).exists() for base in bases)] == []


def test_the_tutorial_shows_the_examples_files_as_they_are():
    shown = re.findall(
        r"```(?:python|yaml)\n(.*?)```", (ROOT / "docs/tutorial/experiment.md").read_text(), re.DOTALL
    )
    assert sorted(shown) == sorted(file.read_text() for file in (ROOT / "examples/study").glob("*.*"))


def test_the_contents_and_the_first_page_list_every_page():
    files = {str(page.relative_to(pages.DOCS_DIR)) for page in pages.DOCS_DIR.rglob("*.md")}
    assert pages.titles().keys() == files
    index = (pages.DOCS_DIR / "index.md").read_text()
    assert {path for path in files if f"({path})" not in index} == {"index.md"}


@pytest.mark.parametrize("path", pages.titles())
def test_each_page_is_served_to_anyone_and_needs_no_script_or_network(client, path):
    html = pages.rendered(path).html
    assert html in client.get(reverse("manual-page", args=[path])).text
    assert not re.search(r'\{\{|<script|src="(https?:)?//', html)


def test_only_the_manuals_pages_and_images_are_served(client):
    image = client.get("/help/images/demo.png")
    assert (image["Content-Type"], image.getvalue()[1:4]) == ("image/png", b"PNG")
    for path in ("nothing.md", "images", "images/", "../README.md", "images/../../mkdocs.yml"):
        assert client.get(f"/help/{path}").status_code == 404


def test_each_help_link_is_of_a_route_and_leads_somewhere():
    assert [route for route in help_links.PLACES if route not in get_resolver().reverse_dict] == []
    for place in help_links.PLACES.values():
        path, _, anchor = place.partition("#")
        html = pages.rendered(path).html
        assert not anchor or f'id="{anchor}"' in html, place


def test_help_leads_to_the_pages_own_help_or_else_to_the_first_page(lab, client):
    assert 'href="/help/guides/sign-in.md#passwords">Help' in client.get("/sign-in/").text
    client.force_login(lab.alice)
    assert 'href="/help/guides/gpu-map.md">Help' in client.get("/gpus/").text
    assert 'href="/help/">Help' in client.get("/").text


def test_the_reference_has_every_command_and_flag():
    html = pages.rendered("reference/commands.md").html
    sections = dict(re.findall(r"<h3[^>]*>gpuportal ([^<]+)</h3>(.*?)(?=<h[23]|\Z)", html, re.DOTALL))
    (commands,) = (action.choices for action in build_parser()._actions if action.choices)
    for name in commands.keys() - {"manage"}:
        flags = re.findall(r"(?<=[ \[])--[\w-]+", commands[name].format_usage())
        assert [flag for flag in flags if flag not in sections[name]] == [], name
    assert "--demo" in sections["up"]
    assert "--compare" in sections["manage simulate"]
