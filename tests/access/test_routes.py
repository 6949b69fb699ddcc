"""Tries each row of table.py as everyone, and reads every answer for secrets and for text that came alive."""

import re
from copy import deepcopy

import pytest
from django.apps import apps
from django.contrib import admin
from django.core.cache import cache
from django.urls import URLResolver, get_resolver, resolve, reverse

from gpuportal.core.web.middleware import POLICY

from .markup import Page, formulas_in
from .table import ADMIN_ACTIONS, ADMINISTRATORS, API, EVERYONE, PAGES, PUBLIC, SECRETS
from .visitors import browsers, programs, read_only_program, visit

# With a stamp, so that one visitor is given what the cache kept for another.
AS_FRAGMENT = {"headers": {"HX-Request": "true", "Live-Stamp": "none"}}
# Between them they are shown every part of every page, and parsing a page takes longer than making it.
PROOFREADERS = {"director", "manager", "alice", "anonymous"}
# They may see the least and the most.
EXTREMES = {"outsider", "director"}
LISTED = {(row.method, row.name) for row in PAGES} | {(row.method, f"api:{row.name}") for row in API}


class Inspector:
    def __init__(self, clients):
        self.clients, self.problems, self.secrets_seen, self.leads = clients, [], set(), set()
        self._tried = set()

    def try_all(self, method, url, body, who, *, changes=False, **options):
        """Return the answers of those who got through."""
        names = self._visitors_to(method, url, who, options)
        visits = {name: self.try_one(name, method, url, body, **options) for name in names}
        changers = {name for name, each in visits.items() if each.changed}
        through = changers if changes else {name for name, each in visits.items() if each.is_admitted}
        expected = names if who == PUBLIC else names & who
        if through != expected:
            wrong = {name: visits[name].response.status_code for name in through ^ expected}
            self.problems.append(f"{method} {url} {body} {options} is wrong for {wrong}")
        if not changes and changers:
            self.problems.append(f"{method} {url} changed something for {changers}")
        return [visits[name].text for name in through]

    def try_one(self, name, method, url, body=None, **options):
        answer = visit(self.clients[name], method, url, body, **options)
        found = [*self._leaks(name, answer), *self._living_text(name, url, answer)]
        if answer.response["Content-Security-Policy"] != POLICY:
            found.append("another policy")
        if answer.response.status_code in (400, 405):
            found.append(f"a wrong row: {answer.text[:200]}")
        self.problems += [f"{method} {url} gave {name} {each}" for each in found]
        return answer

    def _visitors_to(self, method, url, who, options):
        """Everyone, unless they have all tried this route for the same outcome with another subject."""
        attempt = (method, resolve(url).view_name, frozenset(who), bool(options))
        is_repeat = method == "get" and attempt in self._tried
        self._tried.add(attempt)
        return EXTREMES if is_repeat else set(self.clients)

    def _leaks(self, name, answer):
        seen = {
            secret for secret in SECRETS if secret in answer.text or secret in str(answer.response.headers)
        }
        self.secrets_seen |= seen
        return [secret for secret in seen if name not in SECRETS[secret]]

    def _living_text(self, name, url, answer):
        kind = answer.response.get("Content-Type", "")
        if kind.startswith("text/html") and name in PROOFREADERS:
            page = Page(answer.text, url)
            self.leads |= page.leads_to
            return page.code
        if kind.startswith("text/csv"):
            return formulas_in(answer.text)
        # Plotly reads tags in a figure's texts, however the JSON spells them.
        is_plot = url.endswith("/plot/") and answer.response.status_code == 200
        return ["a tag"] if is_plot and "<xss" in str(answer.response.json()) else []


def leave_out_the_frame(settings):
    """What is around a page is the same on each, and takes a third of the time."""
    [engine] = deepcopy(settings.TEMPLATES)
    engine["OPTIONS"]["context_processors"].remove("gpuportal.views.navigation.navigation")
    settings.TEMPLATES = [engine]


@pytest.mark.exhaustive
def test_pages_and_their_fragments(scene, settings):
    inspector = Inspector(browsers(scene))
    inspector.try_all("get", reverse("notifications"), None, EVERYONE)
    leave_out_the_frame(settings)
    for row in PAGES:
        url, body = scene.url(row.name, row.arguments), scene.filled(row.body)
        texts = inspector.try_all(row.method, url, body, row.who, changes=row.changes)
        if row.method == "get" and any(f'hx-get="{url}' in text for text in texts):
            inspector.try_all("get", url, body, row.who, **AS_FRAGMENT)
        # A page that has no row for POST must not act on one.
        if ("post", row.name) not in LISTED and visit(inspector.clients["director"], "post", url).changed:
            inspector.problems.append(f"post {url} is missing")

    assert not inspector.problems, "\n".join(inspector.problems)
    assert inspector.leads - LISTED == set(), "Pages lead to these, and the table lacks them."
    # So the scene does put each secret where its readers find it.
    assert inspector.secrets_seen == {secret for secret, who in SECRETS.items() if who}


@pytest.mark.exhaustive
def test_a_shared_region_shows_each_person_just_what_is_drawn_for_them_alone(scene, settings):
    leave_out_the_frame(settings)
    clients = browsers(scene)
    rows = [row for row in PAGES if row.method == "get" and getattr(VIEWS[row.name], "is_shared", False)]
    assert {"queue", "gpus", "tree"} <= {row.name for row in rows}

    def seen(name, url, headers):
        answer = visit(clients[name], "get", url, headers=headers)
        return answer.is_admitted, re.sub(r'<input type="hidden"[^>]*>', "", answer.text)

    for row in rows:
        url = scene.url(row.name, row.arguments)
        cache.clear()
        # Whoever may see the most comes first, and so is the first who could fill the cache.
        for name in ["director", "alice", *clients]:
            assert seen(name, url, **AS_FRAGMENT) == seen(name, url, {"HX-Request": "true"}), (url, name)


@pytest.mark.exhaustive
def test_the_api(scene):
    inspector = Inspector(programs(scene))
    read_only = {person.username: read_only_program(person) for person in scene.cast}
    for row in API:
        url, body = scene.url(f"api:{row.name}", row.arguments), scene.filled(row.body)
        if row.name == "schema":  # it is slow to print
            assert inspector.try_one("anonymous", "get", url).is_admitted
            continue
        inspector.try_all(row.method, url, body, row.who, changes=row.changes)
        for name in sorted(row.who & EVERYONE)[:1]:
            answer = visit(read_only[name], row.method, url, body)
            assert (answer.is_admitted, answer.changed) == (row.method == "get", False), row

    assert not inspector.problems, "\n".join(inspector.problems)


@pytest.mark.exhaustive
def test_the_admins_pages(scene, settings, monkeypatch):
    inspector = Inspector(browsers(scene))
    inspector.try_all("get", reverse("admin:index"), None, ADMINISTRATORS)
    # Its pages ask only for the mark of an administrator, so one of those is enough.
    del inspector.clients["admin"]
    leave_out_the_frame(settings)
    monkeypatch.setattr(admin.site, "get_app_list", lambda request: [])
    for model in admin.site._registry:
        inspector.try_all("get", admin_url(model, "changelist"), None, ADMINISTRATORS)
        if (row := model.objects.last()) is not None:
            inspector.try_all("get", admin_url(model, "change", row.pk), None, ADMINISTRATORS)
            for view, *arguments in (["add"], ["change", row.pk], ["delete", row.pk]):
                url = admin_url(model, view, *arguments)
                assert not inspector.try_one("director", "post", url, {"post": "yes"}).is_admitted

    assert not inspector.problems, "\n".join(inspector.problems)


def test_the_admins_actions(scene):
    inspector = Inspector(browsers(scene))
    for label, action, subject, who in ADMIN_ACTIONS:
        form = {"action": action, "_selected_action": scene.subjects[subject], "reason": "So."}
        inspector.try_all("post", admin_url(apps.get_model(label), "changelist"), form, who, changes=True)

    assert not inspector.problems, "\n".join(inspector.problems)


def admin_url(model, view, *arguments):
    return reverse(f"admin:{model._meta.app_label}_{model._meta.model_name}_{view}", args=arguments)


def views_by_route(patterns, prefix=""):
    for pattern in patterns:
        if not isinstance(pattern, URLResolver):
            yield prefix + pattern.name, pattern.callback
        elif pattern.namespace != "admin":
            yield from views_by_route(
                pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else prefix
            )


VIEWS = dict(views_by_route(get_resolver().url_patterns))


def test_every_route_is_in_the_table():
    assert {route for _, route in LISTED} == VIEWS.keys()


def test_every_method_of_the_api_is_in_the_table():
    def methods_of(view):
        has = getattr(view, "actions", None) or dir(view.cls)
        return {"get", "post", "put", "patch", "delete"}.intersection(has)

    offered = {
        (method, route)
        for route, view in VIEWS.items()
        if route.startswith("api:")
        for method in methods_of(view)
    }
    assert {(row.method, f"api:{row.name}") for row in API} == offered


def test_every_action_of_the_admin_is_in_the_table():
    offered = {
        (model._meta.label, action.__name__)
        for model, model_admin in admin.site._registry.items()
        for action in model_admin.actions
    }
    assert {(label, action) for label, action, *_ in ADMIN_ACTIONS} == offered


def test_no_page_takes_a_form_from_another_site():
    assert [row.name for row in PAGES if getattr(VIEWS[row.name], "csrf_exempt", False)] == []
