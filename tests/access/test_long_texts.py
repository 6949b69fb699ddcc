"""Each text that the table sends is tried again, longer than any limit."""

from gpuportal.limits import TEXT_CHARACTERS

from .table import API, EVERYONE, PAGES
from .visitors import browsers, programs, visit

TEXTS = {"name", "username", "email", "group", "new_project", "purpose", "reason", "text", "title"}


def test_no_route_stores_a_text_past_the_limit(scene):
    people, tried = {"": browsers(scene), "api:": programs(scene)}, set()
    for prefix, rows in [("", PAGES), ("api:", API)]:
        for row in (row for row in rows if row.changes and isinstance(row.body, dict)):
            for field in TEXTS & row.body.keys():
                url = scene.url(prefix + row.name, row.arguments)
                body = scene.filled(row.body) | {field: "x" * (TEXT_CHARACTERS + 1)}
                answer = visit(people[prefix][min(row.who & EVERYONE)], row.method, url, body)
                assert (answer.changed, answer.response.status_code < 500) == (False, True), (row, field)
                tried.add(field)
    assert tried == TEXTS
