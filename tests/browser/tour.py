"""Finds every page in the URL configuration, as each kind of person sees it."""

import itertools
import re
from dataclasses import dataclass

from django.conf import settings
from django.test import Client
from django.urls import URLResolver, get_resolver

ARGUMENT = re.compile(r"\(\?P<\w+>[^)]*\)|<[\w:]+>")


@dataclass(frozen=True)
class Visit:
    path: str
    username: str
    session: str


def visits_to(paths, people):
    """A page is visited again, for another subject or person, only if it is then made of something new."""
    visits, seen = [], set()
    for path, person in itertools.product(paths, people):
        client = Client()
        if person:
            client.force_login(person)
        answer = client.get(path)
        if answer.status_code != 200 or answer.streaming or b"<html" not in answer.content:
            continue
        if not (parts := _parts_of(answer.text)) <= seen:
            seen |= parts
            visits.append(visit_as(person, path))
    return visits


def visit_as(person, path):
    if person is None:
        return Visit(path, "nobody", "")
    client = Client()
    client.force_login(person)
    return Visit(path, person.username, client.cookies[settings.SESSION_COOKIE_NAME].value)


def routes(patterns=None, prefix="/"):
    """Those of the portal's own pages, such as /jobs/<int:pk>/."""
    for pattern in patterns or get_resolver().url_patterns:
        route = prefix + str(pattern.pattern).strip("^$")
        if not isinstance(pattern, URLResolver):
            yield route
        elif pattern.namespace not in ("admin", "api"):
            yield from routes(pattern.url_patterns, route)


def paths_of(route, subjects):
    """An argument's values are those of the word before it. A route whose word is unknown is a KeyError."""
    *pieces, end = ARGUMENT.split(route)
    choices = [[f"{piece}{each}" for each in subjects[piece.rstrip("/").split("/")[-1]]] for piece in pieces]
    return ["".join(parts) + end for parts in itertools.product(*choices)]


def _parts_of(html):
    """Its elements by their classes, and what its headings, labels and buttons say."""
    classes = re.findall(r'<(\w+)(?: [^>]*class="([^"]*)")?', html)
    return {*classes, *re.findall(r"<(?:h2|h3|label|button)[^>]*>([^<]*)", html)}
