"""Clusters that are read through dcgm-exporter: setting the address, and asking it."""

import time
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor

import httpx2
from django.db import transaction

from gpuportal.core import audit, clock
from gpuportal.core.changes import save_valid
from gpuportal.core.errors import Refused, require
from gpuportal.core.models import User
from metrics.collector.batch import GpuSample, Sample
from metrics.models import Feed
from scheduling.models import Cluster

from . import dcgm
from .receiving import Target, store

NODE = "{node}"
TIMEOUT_S = 5
# All of a cluster's nodes together, so that one round ends before the next begins.
ROUND_S = 20
THREADS = 16
MOST_BYTES_A_NODE = 2**21


class NotRead(Exception):
    pass


@transaction.atomic
def set_exporter(*, actor: User, cluster: Cluster, exporter_url: str) -> Feed:
    """An empty address leaves the cluster to collectors."""
    require(actor.is_superuser, "Only an administrator can change a cluster.")
    if exporter_url and not _is_web_address(exporter_url.replace(NODE, "node")):
        raise Refused("Give an address that starts with http:// or https://.", field="exporter_url")
    feed, _ = Feed.objects.get_or_create(cluster=cluster)
    feed.exporter_url, feed.error = exporter_url, ""
    save_valid(feed)
    # The address may hold a password.
    audit.record("cluster.set_exporter", cluster, actor=actor, is_set=bool(exporter_url))
    return feed


def scrape(cluster_id: int) -> None:
    feeds = Feed.objects.filter(cluster=cluster_id).exclude(exporter_url="")
    if (feed := feeds.first()) is None:
        return
    nodes = feed.cluster.nodes.filter(reachable=True).order_by("name")
    targets = [Target(*row) for row in nodes.values_list("id", "name", "cluster__name", "cluster__backend")]
    now = clock.to_seconds(clock.now())
    # Each node is a new host, so a pool of connections would only be searched in vain.
    limits = httpx2.Limits(max_keepalive_connections=0)
    with httpx2.Client(timeout=TIMEOUT_S, limits=limits, trust_env=False) as client:
        read = _ask_each_node if NODE in feed.exporter_url else _ask_one_address
        answers = list(zip(targets, read(client, feed, targets, now), strict=True))
    store([(target, Sample(now, gpus)) for target, gpus in answers if isinstance(gpus, list)])

    failed = [f"{target.name}: {problem}" for target, problem in answers if isinstance(problem, NotRead)]
    error = f"{len(failed)} of {len(targets)} nodes were not read. {failed[0]}" if failed else ""
    if error != feed.error:
        feeds.update(error=error)


def _ask_each_node(
    client: httpx2.Client, feed: Feed, targets: Sequence[Target], now: int
) -> list[list[GpuSample] | NotRead]:
    addresses = dict(feed.cluster.nodes.values_list("name", "address"))
    deadline = time.monotonic() + ROUND_S

    def ask(target: Target) -> list[GpuSample] | NotRead:
        url = feed.exporter_url.replace(NODE, addresses[target.name] or target.name)
        try:
            by_host = dcgm.parse(_fetch(client, url, MOST_BYTES_A_NODE, deadline), now=now)
        except NotRead as problem:
            return problem
        # In a container, the exporter's host name is not the node's.
        return next(iter(by_host.values())) if len(by_host) == 1 else _gpus_of(target, by_host)

    with ThreadPoolExecutor(THREADS) as threads:
        return list(threads.map(ask, targets))


def _ask_one_address(
    client: httpx2.Client, feed: Feed, targets: Sequence[Target], now: int
) -> list[list[GpuSample] | NotRead]:
    most_bytes = MOST_BYTES_A_NODE * (8 + len(targets) // 16)
    try:
        by_host = dcgm.parse(
            _fetch(client, feed.exporter_url, most_bytes, time.monotonic() + ROUND_S), now=now
        )
    except NotRead as problem:
        return [problem] * len(targets)
    by_host = {host.partition(".")[0]: gpus for host, gpus in by_host.items()} | by_host
    return [_gpus_of(target, by_host) for target in targets]


def _gpus_of(target: Target, by_host: Mapping[str, list[GpuSample]]) -> list[GpuSample] | NotRead:
    return by_host.get(target.name) or NotRead("the answer has no recent figures of its GPUs.")


def _fetch(client: httpx2.Client, url: str, most_bytes: int, deadline: float) -> str:
    """The errors never quote the address."""
    if time.monotonic() > deadline:
        raise NotRead("other nodes took too long to answer.")
    body = bytearray()
    try:
        with client.stream("GET", url) as response:
            if not response.is_success:
                raise NotRead(f"the answer was {response.status_code} {response.reason_phrase}.")
            for piece in response.iter_bytes():
                body += piece
                if len(body) > most_bytes or time.monotonic() > deadline:
                    raise NotRead("the answer is too long, or too slow.")
    except (httpx2.HTTPError, httpx2.InvalidURL) as error:
        raise NotRead(f"no answer ({error or type(error).__name__}).") from error
    return body.decode(errors="replace")


def _is_web_address(text: str) -> bool:
    try:
        url = httpx2.URL(text)
    except (httpx2.InvalidURL, UnicodeError):
        return False
    return url.scheme in ("http", "https") and bool(url.host)
