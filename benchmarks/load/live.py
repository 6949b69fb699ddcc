"""Pages left open, each asking for its live parts as HTMX does."""

import gzip
import random
import re
import statistics
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from html.parser import HTMLParser
from itertools import cycle, islice
from threading import Event
from typing import Self

from django.conf import settings
from django.test import Client
from django.urls import reverse

from budgets.models import Allocation
from gpuportal.core.models import User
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
WARM_UP_S = 20


class Pollers(HTMLParser):
    """The elements of some markup that ask again and again: the address, the period, and what is swapped."""

    def __init__(self, markup: str) -> None:
        super().__init__()
        self.found: list[tuple[str, int, str | None]] = []
        self.feed(markup)

    def handle_starttag(self, tag: str, attrs: list) -> None:
        attributes = dict(attrs)
        if path := attributes.get("hx-get"):
            period = re.search(r"every (\d+)s", attributes.get("hx-trigger", ""))
            self.found.append((path, int(period[1]) if period else 1, attributes.get("hx-swap")))


class OpenPages:
    def __init__(self, portal: Portal, count: int) -> None:
        self._portal, self._count, self._closed = portal, count, Event()
        self._threads, self._polling = ThreadPoolExecutor(max_workers=4 * count), []
        # By kind of page: the status and the milliseconds of each answer.
        self.answers: dict[str, list[tuple[int, float]]] = defaultdict(list)

    def __enter__(self) -> Self:
        for person, kind in zip(User.objects.order_by("id"), islice(cycle(KINDS), self._count), strict=False):
            client = Client()
            client.force_login(person)
            cookie = f"{settings.SESSION_COOKIE_NAME}={client.session.session_key}"
            with closing(self._portal.connect()) as web:
                web.request("GET", _address(kind, person), headers={"Cookie": cookie})
                pollers = Pollers(web.getresponse().read().decode()).found
            assert pollers, f"{kind} has no live part"
            self._polling += [self._threads.submit(self._poll, kind, cookie, *each) for each in pollers]
        return self

    def __exit__(self, *error: object) -> None:
        self._closed.set()
        for polling in self._polling:
            polling.result()

    def _poll(self, kind: str, cookie: str, path: str, period_s: int, swap: str | None) -> None:
        headers = {"Cookie": cookie, "HX-Request": "true", "Accept-Encoding": "gzip"}
        pause_s = random.uniform(0, period_s)
        while not self._closed.wait(pause_s):
            began = time.monotonic()
            with closing(self._portal.connect()) as web:
                web.request("GET", path, headers=headers)
                response = web.getresponse()
                body = response.read()
            took_s = time.monotonic() - began
            assert response.status < 400, f"{path}: {response.status}"
            self.answers[f"{kind}, {'log' if swap == 'outerHTML' else f'every {period_s} s'}"].append(
                (response.status, 1000 * took_s)
            )
            if swap == "outerHTML" and response.status == 200:
                markup = gzip.decompress(body) if response.getheader("Content-Encoding") else body
                if not (successors := Pollers(markup.decode()).found):
                    return
                path, period_s, swap = successors[0]
            pause_s = max(0, period_s - took_s)


def measure(size: Size, *, seconds: int = 120) -> None:
    with running(size) as portal:
        print(f"{size}, no page open: {watch(portal, seconds / 2)}", flush=True)
        with OpenPages(portal, PAGES) as pages:
            time.sleep(WARM_UP_S)
            pages.answers.clear()
            reading = watch(portal, seconds)
            answers = {kind: list(each) for kind, each in sorted(pages.answers.items())}
    print(f"{size}, {PAGES} pages open: {reading}")
    total = sum(map(len, answers.values()))
    print(
        f"  {total / seconds:.0f} requests a second, each {1000 * reading.cores['web'] * seconds / total:.1f} ms of CPU"
    )
    for kind, each in answers.items():
        median_ms, drawn = statistics.median(ms for _, ms in each), sum(status == 200 for status, _ in each)
        print(f"  {kind:28}{len(each):6} requests,{drawn:6} with content, median {median_ms:.0f} ms")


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
