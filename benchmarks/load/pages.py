"""How long each page, live fragment and list takes, with nothing in the cache unless it is to be warm."""

import gc
import re
import statistics
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from pathlib import Path

import time_machine
from django.conf import settings
from django.core.cache import cache
from django.db import connections, transaction
from django.db.backends.postgresql.base import DatabaseWrapper
from django.test import Client, override_settings

from gpuportal.core.services.machine_tokens import create_machine_token
from gpuportal.core.services.tokens import create_token

from . import databases
from .addresses import addresses
from .lab.organisation import person_with_every_role
from .lab.size import NOW, Size

REPEATS = 5
GOAL_MS, GOAL_RATIO = 100, 2


@dataclass(frozen=True)
class Timing:
    wall_ms: float
    # Of Python and PostgreSQL together.
    cpu_ms: float
    queries: int


class Visitor:
    """The person with every role, in one lab. Whatever their visits store is rolled back."""

    def __init__(self, connection: DatabaseWrapper, *, keeps_cache: bool = False) -> None:
        self._keeps_cache = keeps_cache
        self._connection, self._client = (
            connection,
            Client(HTTP_HOST="localhost", HTTP_ACCEPT_ENCODING="gzip"),
        )
        connection.set_autocommit(False)
        with transaction.atomic():
            person = person_with_every_role()
            self._client.force_login(person)
            _, self._token = create_token(actor=person, name="load")
            _, self._machine_token = create_machine_token(actor=person, name="load", scope="metrics")
        self._server = Path(f"/proc/{connection.connection.info.backend_pid}/schedstat")
        self.routes = addresses()
        self.paths = dict(variant for variants in self.routes.values() for variant in variants)

    def get(self, name: str, *, as_refresh: bool = False):
        connections["default"] = self._connection
        if not self._keeps_cache:
            cache.clear()
        headers = {"Authorization": f"Bearer {self._machine_token if name == 'metrics' else self._token}"}
        with transaction.atomic():
            return self._client.get(
                self.paths[name], headers=headers | {"HX-Request": str(as_refresh).lower()}
            )

    def time(self, name: str, *, as_refresh: bool) -> Timing:
        queries = []

        def count(execute, *arguments):
            queries.append(arguments[0])
            return execute(*arguments)

        wall, cpu = time.perf_counter(), self._cpu_s()
        with self._connection.execute_wrapper(count):
            response = self.get(name, as_refresh=as_refresh)
            response.getvalue()
        assert response.status_code == 200, f"{name}: {response.status_code}"
        asked = sum("SAVEPOINT" not in sql for sql in queries)
        return Timing(1000 * (time.perf_counter() - wall), 1000 * (self._cpu_s() - cpu), asked)

    def _cpu_s(self) -> float:
        return time.process_time() + int(self._server.read_text().split()[0]) / 1e9


def measure(sizes: Sequence[Size], *, only: str, warm: bool) -> None:
    # Emptying a cache in Redis would take all else that is there.
    in_memory = override_settings(CACHES={"default": settings.IN_MEMORY})
    with ExitStack() as stack, in_memory, time_machine.travel(NOW, tick=False):
        visitors = [
            Visitor(stack.enter_context(databases.connected(databases.built(size))), keeps_cache=warm)
            for size in sizes
        ]
        gc.freeze()  # as the web server does
        headings = "".join(f"{f'{size}: ms':>10}{'CPU ms':>8}{'queries':>8}" for size in sizes)
        print(f"{'':52}{headings}   ratio")
        results = {}
        for name, as_refresh in _pages(visitors[0], only):
            label = f"{name} (refresh)" if as_refresh else name
            results[label] = timings = _medians(visitors, name, as_refresh)
            figures = "".join(f"{each.wall_ms:10.0f}{each.cpu_ms:8.0f}{each.queries:8}" for each in timings)
            print(f"{label:52}{figures}{_ratio(timings):8.1f}", flush=True)
    _summarise(sizes, results)


def _pages(visitor: Visitor, only: str) -> list[tuple[str, bool]]:
    """Each variant that answers, and again as a refresh if it has a live fragment."""
    pages = []
    for route, variants in visitor.routes.items():
        answers = {name: visitor.get(name) for name, _ in variants if re.search(only, name)}
        statuses = {answer.status_code for answer in answers.values()}
        # The admin refuses most changes, and some of its tables are empty.
        is_no_page = statuses <= {405} or (route.startswith("admin:") and statuses <= {302, 403})
        if not (200 in statuses or is_no_page or only):
            print(f"Not measured: {route} answers {statuses}")
        for name, answer in answers.items():
            if answer.status_code == 200:
                pages.append((name, False))
                if "HX-Request" in answer.get("Vary", ""):
                    pages.append((name, True))
    return pages


def _medians(visitors: Sequence[Visitor], name: str, as_refresh: bool) -> list[Timing]:
    """The sizes take turns, so that a change in the machine's speed is no change in their ratio."""
    rounds = [[visitor.time(name, as_refresh=as_refresh) for visitor in visitors] for _ in range(REPEATS)]
    return [
        Timing(
            statistics.median(each.wall_ms for each in timings),
            statistics.median(each.cpu_ms for each in timings),
            timings[-1].queries,
        )
        for timings in zip(*rounds, strict=True)
    ]


def _ratio(timings: Sequence[Timing]) -> float:
    return timings[-1].cpu_ms / timings[0].cpu_ms


def _summarise(sizes: Sequence[Size], results: dict[str, list[Timing]]) -> None:
    print(f"\n{len(results)} pages, fragments and lists")
    for size, timings in zip(sizes, zip(*results.values(), strict=True), strict=True):
        for kind in ("wall_ms", "cpu_ms"):
            times = [getattr(each, kind) for each in timings]
            quick = sum(each < GOAL_MS for each in times)
            spread = f"median {statistics.median(times):.0f}, most {max(times):.0f}"
            print(f"{size} {kind}: {quick} under {GOAL_MS}, {spread}")
    print(
        f"{sum(_ratio(timings) <= GOAL_RATIO for timings in results.values())} within a ratio of {GOAL_RATIO}"
    )
