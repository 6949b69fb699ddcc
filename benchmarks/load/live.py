"""Pages left open, each asking for its live parts as HTMX does."""

import math
import random
import re
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from html.parser import HTMLParser
from http.client import HTTPResponse
from itertools import cycle, islice
from threading import Event
from typing import NamedTuple, Self

from django.conf import settings
from django.test import Client
from django.urls import reverse

from budgets.models import Allocation
from gpuportal.core.models import User
from scheduling.live.stamps import HEADER
from scheduling.models import Job

from .lab.size import NOW, Size
from .meter import watch
from .portal import Portal, running

PAGES = 150
# Of every 15 open pages. Each is a different person's, and all are in sight: a hidden tab asks for nothing.
KINDS = [
    *("home", "running job", "queue", "map", "waiting job"),
    *("home", "running job", "own queue", "shares", "allocation"),
    *("home", "running job", "queue", "map", "home"),
]
WARM_UP_S = 60


class Poller(NamedTuple):
    name: str
    path: str
    period_s: int
    stamp: str = ""


class Pollers(HTMLParser):
    """The elements of some markup that ask again and again."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.found: list[Poller] = []
        self.feed(markup)

    def handle_starttag(self, tag: str, attrs: list) -> None:
        attributes = dict(attrs)
        period = re.search(r"every (\d+)s", attributes.get("hx-trigger", ""))
        if path := attributes.get("data-plot"):
            self.found.append(Poller("plot", path, int(attributes["data-every"])))
        elif attributes.get("hx-swap") == "outerHTML":
            self.found.append(Poller("log", attributes["hx-get"], int(period[1]) if period else 1))
        elif period:
            name, stamp = attributes.get("id", "page"), attributes.get("data-live", "")
            self.found.append(Poller(name, attributes["hx-get"], int(period[1]), stamp))


class OpenPages:
    def __init__(self, portal: Portal, count: int) -> None:
        self._portal, self._count, self._closed = portal, count, Event()
        self._threads, self._polling = ThreadPoolExecutor(max_workers=4 * count), []
        # By kind of page and part: the seconds that each answer took, those until the next, and its status.
        self.answers: dict[str, list[tuple[float, float, int]]] = defaultdict(list)

    def __enter__(self) -> Self:
        pages = []
        for person, kind in zip(User.objects.order_by("id"), islice(cycle(KINDS), self._count), strict=False):
            client = Client()
            client.force_login(person)
            headers = {"Cookie": f"{settings.SESSION_COOKIE_NAME}={client.session.session_key}"}
            _, page = self._get(_address(kind, person), headers)
            pollers = Pollers(page.decode()).found
            assert pollers, f"{kind} has no live part"
            pages += [(kind, headers, poller) for poller in pollers]
        self._polling = [self._threads.submit(self._poll, *each) for each in pages]
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        for polling in self._polling:
            polling.result()

    def _poll(self, kind: str, headers: dict[str, str], poller: Poller) -> None:
        if poller.name != "plot":
            headers = headers | {"HX-Request": "true"}
        if poller.name != "log":
            headers = headers | {"Accept-Encoding": "gzip"}
        if poller.stamp:
            headers = headers | {HEADER: poller.stamp}
        pause_s = random.uniform(0, poller.period_s)
        while not self._closed.wait(pause_s):
            began = time.monotonic()
            response, body = self._get(poller.path, headers)
            took_s = time.monotonic() - began
            # The timer ticks on, and a tick that comes too early is skipped.
            ticks = math.ceil(took_s / poller.period_s)
            self.answers[f"{kind}: {poller.name}"].append((took_s, ticks * poller.period_s, response.status))
            if poller.stamp:
                headers = headers | {HEADER: response.getheader(HEADER, headers[HEADER])}
            pause_s = ticks * poller.period_s - took_s
            if poller.name == "log":
                if not (successors := Pollers(body.decode()).found):
                    return
                poller = successors[0]

    def _get(self, path: str, headers: dict[str, str]) -> tuple[HTTPResponse, bytes]:
        with closing(self._portal.connect()) as web:
            web.request("GET", path, headers=headers)
            response = web.getresponse()
            assert response.status in (200, 204), f"{path}: {response.status}"
            return response, response.read()


def measure(size: Size, *, seconds: int = 120) -> None:
    with running(size) as portal:
        print(f"{size}, no page open: {watch(portal, seconds / 2)}", flush=True)
        with OpenPages(portal, PAGES) as pages:
            print(f"{size}, {PAGES} pages just opened: {watch(portal, WARM_UP_S)}", flush=True)
            pages.answers.clear()
            reading = watch(portal, seconds)
            answers = {kind: list(each) for kind, each in sorted(pages.answers.items())}
    print(f"{size}, {PAGES} pages left open: {reading}")
    total = sum(map(len, answers.values()))
    cpu_ms = 1000 * reading.cores["web"] * seconds / total
    print(f"  {total / seconds:.0f} requests a second, each {cpu_ms:.1f} ms of CPU. Medians:")
    for kind, each in answers.items():
        took, periods, statuses = zip(*each, strict=True)
        pace = f"every {statistics.median(periods):2.0f} s, in {1000 * statistics.median(took):.0f} ms"
        print(f"  {kind:24}{len(each):6} requests, {pace} (at most {1000 * max(took):.0f})", end="")
        print(f", {statuses.count(204) / len(each):.0%} unchanged")


def _address(kind: str, person: User) -> str:
    if kind.endswith(" job"):
        jobs = Job.objects.filter(state=kind.removesuffix(" job"))
        return (jobs.filter(owner=person).last() or jobs.last()).get_absolute_url()
    if kind == "allocation":
        own = Allocation.objects.active(NOW).filter(
            account__is_project=True, account__memberships__user=person
        )
        return own.get().get_absolute_url()
    if kind == "own queue":
        return reverse("queue", query={"owner": person.username})
    return reverse({"map": "gpus", "shares": "tree"}.get(kind, kind))
