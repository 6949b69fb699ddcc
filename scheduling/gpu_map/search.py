"""One search for a node, GPU, person, project or job."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property, reduce
from operator import or_
from typing import Any

from django.db.models import BooleanField, Case, OuterRef, Q, QuerySet, Subquery, Sum, When
from django.db.models.functions import Length

from budgets.models import Account
from gpuportal.core.models import User
from scheduling.models import Gpu, Job, Node

from .holds import Hold, holds_of_outside_work, outside_runs_at, runs_at
from .moments import Moment
from .rows import GpuSlot, NodeRow

LONGEST_TEXT = 200
HITS_PER_KIND = 6
# Any shorter piece of a UUID would be found by chance.
SHORTEST_UUID_PIECE = 8
NOTHING = Q(pk__in=[])
# "n12:3", "n12/3" or "n12 GPU 3".
GPU_OF_NODE = re.compile(r"(\S+?)(?: *[:/] *| +gpu *)([0-9]{1,4})", re.IGNORECASE)
# "#12", "12" or "job 12".
JOB_NUMBER = re.compile(r"(?:job *)?#?([0-9]{1,18})", re.IGNORECASE)


@dataclass(frozen=True)
class Hit:
    kind: str
    id: int
    title: str
    detail: str
    # Its own page. A person has none, and outside work is on its cluster's.
    url: str
    # A search for this one alone.
    query: str
    is_exact: bool
    # By pool, the GPUs that it held at the moment, or that it has if it is hardware.
    gpus: dict[str, int] = field(default_factory=dict)

    @property
    def is_hardware(self) -> bool:
        return self.kind in ("node", "gpu")


class Search:
    """Each kind is a queryset of its matches, which says of each whether it `is_exact`."""

    def __init__(self, text: str, moment: Moment) -> None:
        self.text, self.moment = text.strip(), moment
        self.nodes = self._matches(Node.objects.all(), "name")
        self.people = self._matches(User.objects.all(), "username", "full_name", "email", "unix_account")
        self.projects = self._matches(Account.objects.exclude(parent=None), "name", "path")
        self.outside = self._matches(outside_runs_at(moment), "name", "owner", "account")

        gpu = GPU_OF_NODE.fullmatch(self.text)
        by_place = Q(node__name__iexact=gpu[1], index=int(gpu[2])) if gpu else NOTHING
        uuid = ["uuid"] if len(self.text) >= SHORTEST_UUID_PIECE else []
        self.gpus = self._matches(Gpu.objects.all(), *uuid, also=by_place)

        number = JOB_NUMBER.fullmatch(self.text)
        by_number = Q(pk=int(number[1])) | Q(submission_id=number[1]) if number else NOTHING
        self.jobs = self._matches(Job.objects.all(), "name", also=by_number)
        ran_in = Subquery(runs_at(moment).filter(job=OuterRef("pk")).values("cluster__pool__name")[:1])
        self._running_jobs = self.jobs.filter(pk__in=runs_at(moment).values("job")).annotate(ran_in=ran_in)

    @cached_property
    def hits(self) -> list[Hit]:
        """A few of each kind, over all pools, exact matches first."""
        hits = [
            *self._node_hits(),
            *self._gpu_hits(),
            *self._person_hits(),
            *self._project_hits(),
            *self._job_hits(),
            *self._outside_hits(),
        ]
        return sorted(hits, key=lambda hit: not hit.is_exact)

    def slots_in(self, rows: Sequence[NodeRow]) -> set[GpuSlot]:
        """Those that it finds exactly, if there are any: n1 is then not also n10."""
        kinds = self.nodes, self.gpus, self.people, self.projects, self._running_jobs, self.outside
        found = [dict(kind.values_list("pk", "is_exact")) for kind in kinds]
        exact = [{pk for pk, is_exact in matches.items() if is_exact} for matches in found]
        return _slots_matching(rows, *exact) or _slots_matching(rows, *map(set, found))

    def _matches(self, rows: QuerySet[Any], *fields: str, also: Q = NOTHING) -> QuerySet[Any]:
        exact = reduce(or_, (Q(**{f"{name}__iexact": self.text}) for name in fields), also)
        partial = reduce(or_, (Q(**{f"{name}__icontains": self.text}) for name in fields), also)
        is_exact = Case(When(exact, then=True), default=False, output_field=BooleanField())
        return rows.filter(partial).annotate(is_exact=is_exact)

    def _node_hits(self) -> Iterable[Hit]:
        for node in _best(self.nodes.select_related("cluster__pool"), Length("name"), "name"):
            gpus = {node.cluster.pool.name: node.installed_gpus}
            detail, url = f"in {node.cluster}", node.get_absolute_url()
            yield Hit("node", node.pk, node.name, detail, url, node.name, node.is_exact, gpus)

    def _gpu_hits(self) -> Iterable[Hit]:
        for gpu in _best(self.gpus.select_related("node__cluster__pool"), "pk"):
            query, gpus = f"{gpu.node}:{gpu.index}", {gpu.node.cluster.pool.name: 1}
            yield Hit("gpu", gpu.pk, str(gpu), gpu.uuid, gpu.get_absolute_url(), query, gpu.is_exact, gpus)

    def _person_hits(self) -> Iterable[Hit]:
        people = _best(self.people, "username")
        runs = runs_at(self.moment).filter(job__owner__in=people)
        held = _by_pool(runs.values_list("job__owner", "cluster__pool__name").annotate(Sum("job__gpus")))
        outside = outside_runs_at(self.moment).filter(owner__in=[person.unix_account for person in people])
        taken = _by_pool(outside.values_list("owner", "cluster__pool__name").annotate(Sum("gpus")))
        for person in people:
            gpus = dict(held[person.pk] + taken[person.unix_account])
            detail = " · ".join(filter(None, [person.username, person.email]))
            yield Hit("person", person.pk, str(person), detail, "", person.username, person.is_exact, gpus)

    def _project_hits(self) -> Iterable[Hit]:
        accounts = _best(self.projects, "path")
        held = self._held_by_project() if accounts else []
        for account in accounts:
            below = [(account.pk, *rest) for lineage, *rest in held if lineage.startswith(account.lineage)]
            gpus, url = dict(_by_pool(below)[account.pk]), account.get_absolute_url()
            detail = "" if account.is_project else "with all below it"
            yield Hit("project", account.pk, account.path, detail, url, account.path, account.is_exact, gpus)

    def _held_by_project(self) -> list[tuple[str, str, int]]:
        """Each project's lineage, a pool, and GPUs."""
        runs = runs_at(self.moment).values_list("job__project__lineage", "cluster__pool__name")
        outside = holds_of_outside_work(list(outside_runs_at(self.moment).select_related("cluster__pool")))
        return [
            *runs.annotate(Sum("job__gpus")),
            *(
                (hold.project.lineage, run.cluster.pool.name, run.gpus)
                for run, hold in outside.items()
                if hold.project
            ),
        ]

    def _job_hits(self) -> Iterable[Hit]:
        """Those that were running come before those that wait or have ended."""
        running = _best(self._running_jobs.select_related("owner", "project"), "-pk")
        others = self.jobs.exclude(pk__in=[job.pk for job in running]).select_related("owner", "project")
        for job in [*running, *(_best(others, "-pk") if len(running) < HITS_PER_KIND else [])][
            :HITS_PER_KIND
        ]:
            detail = f"{job.owner} · {job.project} · now {job.get_state_display().lower()}"
            gpus = {job.ran_in: job.gpus} if job in running else {}
            yield Hit(
                "job", job.pk, str(job), detail, job.get_absolute_url(), f"#{job.pk}", job.is_exact, gpus
            )

    def _outside_hits(self) -> Iterable[Hit]:
        for run in _best(self.outside.select_related("cluster__pool"), "-gpus", "pk"):
            gpus, url = {run.cluster.pool.name: run.gpus}, run.cluster.get_absolute_url()
            yield Hit("outside", run.pk, str(run), run.account, url, run.name, run.is_exact, gpus)


def _best(matches: QuerySet[Any], *order: Any) -> list[Any]:
    return list(matches.order_by("-is_exact", *order)[:HITS_PER_KIND])


def _by_pool(sums: Iterable[Any]) -> dict[Any, Counter[str]]:
    held: dict[Any, Counter[str]] = defaultdict(Counter)
    for holder, pool, gpus in sums:
        held[holder][pool] += gpus
    return held


def _slots_matching(
    rows: Sequence[NodeRow],
    nodes: set[int],
    gpus: set[int],
    people: set[int],
    accounts: set[int],
    jobs: set[int],
    outside: set[int],
) -> set[GpuSlot]:
    def is_found(hold: Hold) -> bool:
        return (
            hold.job_id in jobs
            or hold.outside_id in outside
            or bool(hold.person and hold.person.pk in people)
            or bool(accounts and hold.project and not accounts.isdisjoint(hold.project.lineage_ids))
        )

    return {
        slot
        for row in rows
        for slot in row.slots
        if row.node.pk in nodes or slot.gpu_id in gpus or (slot.hold and is_found(slot.hold))
    }
