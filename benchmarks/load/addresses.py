"""Every address that answers a GET, found from the URL configuration so that none is forgotten."""

import re
from collections.abc import Iterator
from datetime import timedelta

from django.contrib import admin
from django.urls import URLPattern, URLResolver, get_resolver, reverse

from budgets.models import Account, Allocation, Request
from metrics.models import WhatIf
from metrics.pyramid.figures import LEVELS
from metrics.reports.tables import TABLES
from scheduling.models import Gpu, Job, Maintenance, Node, Run, Sweep

from .lab.organisation import person_with_every_role
from .lab.size import NOW

# These take no GET, only redirect, or need a secret in their address.
NO_PAGES = re.compile(
    r"sign-in|oidc|welcome|choose-password|terminal-login|password-link|^setup$|^booking-feed$|"
    r"^(remove|revoke|grant|refuse)-|subscribe|api:(saved|token-detail)|"
    r"admin:(None|login|logout|autocomplete|view_on_site|auth_user_password_change)"
)
# Choices in the query that make a page do other work.
QUERIES = {
    "gpus": [
        *("colour=use", "colour=time", "page=2", "whole=on"),
        *("q=project-1", f"at={NOW - timedelta(days=30):%Y-%m-%dT%H:%M}"),
    ],
    "queue": ["owner=person0"],
    "ended-jobs": ["owner=person0", "page=100"],
    "report": [f"first_day={NOW - timedelta(days=90):%Y-%m-%d}"],
    "api:job-list": ["state=waiting", "owner=person0"],
    "api:search": ["q=train-12"],
}


def addresses() -> dict[str, list[tuple[str, str]]]:
    """By route: a name and an address for each of its variants. Some may turn out to take no GET."""
    subjects, found = _subjects(), {}
    for name, route, parameters in _routes(get_resolver().url_patterns):
        if NO_PAGES.search(name):
            continue
        variants = _variants(name, route, parameters, subjects)
        found[name] = [
            (f"{name} {label}".strip(), reverse(name, args=args)) for label, args in variants.items()
        ]
        found[name] += [(f"{name} ?{query}", f"{reverse(name)}?{query}") for query in QUERIES.get(name, [])]
    return found


def _routes(
    patterns: list[URLPattern | URLResolver], prefix: str = "", namespace: str = ""
) -> Iterator[tuple[str, str, list[str]]]:
    for each in patterns:
        route = f"{prefix}{each.pattern}"
        if isinstance(each, URLResolver):
            yield from _routes(
                each.url_patterns, route, f"{each.namespace}:" if each.namespace else namespace
            )
        else:
            yield f"{namespace}{each.name}", route, list(each.pattern.regex.groupindex)


def _variants(name: str, route: str, parameters: list[str], subjects: dict) -> dict[str, list]:
    if not parameters:
        return {"": []}
    if name == "admin:app_list":
        return {"": ["scheduling"]}
    if name.startswith("admin:"):
        app_label, model_name, _ = name.removeprefix("admin:").split("_")
        [model] = (
            each for each in admin.site._registry if each._meta.label_lower == f"{app_label}.{model_name}"
        )
        return {"": [model.objects.order_by("pk").values_list("pk", flat=True).last() or 0]}
    more = {"run-log": [1], "follow-up": ["renewal"]}.get(name, [])
    noun = route.removeprefix("api/v1/").lstrip("^").partition("/")[0]
    # A route that is not known here can only be one that takes no GET. Otherwise its 404 stops the benchmark.
    return {
        label: [key, *more] for label, key in (subjects.get(name) or subjects.get(noun) or {"": 0}).items()
    }


def _subjects() -> dict[str, dict[str, object]]:
    """What to ask about, by route or else by the first word of its path."""
    person = person_with_every_role()
    project = Account.objects.get(name="project-0")
    accounts = {"of the lab": project.parent.parent, "of a program": project.parent, "of a project": project}
    current = Allocation.objects.active(NOW)
    pending = Request.objects.filter(state=Request.State.PENDING)
    running = Run.objects.live().filter(job__gpus__gt=8).latest("id").job
    jobs = {
        "waiting": person.jobs.filter(state=Job.State.WAITING).latest("id").pk,
        "running": running.pk,
        "ended": person.jobs.filter(state=Job.State.FINISHED).latest("id").pk,
    }
    return {
        "manual-page": {"": "glossary.md"},
        "jobs": jobs,
        "accounts": {label: account.pk for label, account in accounts.items()},
        "allocations": {
            label: current.get(account=account).pk for label, account in accounts.items() if account.parent
        },
        "requests": {
            "of a program": pending.filter(account=project.parent).get().pk,
            "of a project": pending.filter(account__is_project=True).earliest("id").pk,
        },
        "people": {"": person.pk},
        "nodes": {"": Node.objects.get(name="n3").pk},
        "gpus": {"": Gpu.objects.get(node__name="n3", index=0).pk},
        "sweeps": {"": Sweep.objects.get().pk},
        "what-ifs": {"": WhatIf.objects.get().pk},
        "maintenance": {"": Maintenance.objects.get().pk},
        "new-cluster": {"": "slurm"},
        "report-level": {name: name for name in LEVELS},
        "report-plot": {name: name for name in ("hours", "trends")},
        "report-table": {name: name for name in TABLES},
        **{noun: {"": "h100"} for noun in ("pools", "clusters", "repairs", "reports")},
    }
