"""Who gets in where. A route that is missing from these tables fails the last test."""

import pytest
from django.db import transaction
from django.urls import URLResolver, get_resolver, reverse

from gpuportal.core.tokens import create_token
from scheduling.models import Node

EVERYONE = {"director", "manager", "alice", "amir", "bob", "oncall"}
ADMINISTRATOR = {"director"}
OPERATORS = {"director", "oncall"}
# The subjects are all of the project chat, and alice is the one who asked or submitted.
OWNER = {"alice"}
PARENTS_MANAGER = {"manager"}
MANAGERS_ABOVE = {"director", "manager"}
CONTROLLERS = OWNER | MANAGERS_ABOVE
READERS = CONTROLLERS | {"amir", "oncall"}

PUBLIC = {
    "healthz",
    "sign-in",
    "demo-sign-in",
    "welcome",
    "choose-password",
    "sign-out",
    "api:docs",
    "api:schema",
}

# Route: method, what its arguments name, and who gets past the permission check.
PAGES = {
    **dict.fromkeys(
        [
            "home",
            "profile",
            "notifications",
            "change-password",
            "people",
            "requests",
            "ask",
            "allocations",
            "queue",
            "ended-jobs",
            "submit",
            "gpus",
            "tree",
            "rules",
        ],
        ("get", "", EVERYONE),
    ),
    "ask-preview": ("post", "", EVERYONE),
    "job-quote": ("post", "", EVERYONE),
    "setup": ("get", "", ADMINISTRATOR),
    "add-person": ("get", "", ADMINISTRATOR),
    "change-person": ("get", "person", ADMINISTRATOR),
    "password-link": ("post", "person", ADMINISTRATOR),
    "revoke-token": ("post", "token", OWNER),
    "request": ("get", "request", EVERYONE),
    "withdraw-request": ("post", "request", OWNER),
    "allocation": ("get", "allocation", EVERYONE),
    "allocation-plot": ("get", "allocation", EVERYONE),
    "cut-allocation": ("get", "allocation", PARENTS_MANAGER),
    "account": ("get", "account", EVERYONE),
    "add-account": ("get", "account", MANAGERS_ABOVE),
    "move-account": ("get", "account", MANAGERS_ABOVE),
    "archive-account": ("post", "account", MANAGERS_ABOVE),
    "remove-member": ("post", "account person", MANAGERS_ABOVE),
    "grant": ("get", "account", PARENTS_MANAGER),
    "long-slices": ("get", "account", PARENTS_MANAGER),
    "job": ("get", "job", EVERYONE),
    "run-log": ("get", "job first", READERS),
    **dict.fromkeys(["change-job", "extend-slice"], ("get", "job", CONTROLLERS)),
    **dict.fromkeys(["hold-job", "release-job", "cancel-job", "drill"], ("post", "job", CONTROLLERS)),
    "resubmit-job": ("post", "job", OWNER),
    "drain-node": ("get", "node", OPERATORS),
    "resume-node": ("post", "node", OPERATORS),
    "add-pool": ("get", "", ADMINISTRATOR),
    "pool-settings": ("get", "pool", ADMINISTRATOR),
    "pool-plot": ("get", "pool", EVERYONE),
}

AMOUNT = {
    "account": "language/chat",
    "pool": "h100",
    "first_day": "2027-03-01",
    "last_day": "2027-03-02",
    "gpu_hours": 1,
}
DRAFT = {"project": "language/chat", "pool": "h100", "gpus": 1, "slice": "1h"}
MEMBERS = {"alice", "amir"}
# Route, method, what its arguments name, who gets past the permission check, and the body.
API = [
    *(
        (f"{name}-list", "get", "", EVERYONE, None)
        for name in ("user", "token", "notification", "account", "request", "allocation", "ledgerentry")
    ),
    *((f"{name}-list", "get", "", EVERYONE, None) for name in ("pool", "node", "gpu", "job")),
    *(
        (f"{name}-detail", "get", name, EVERYONE, None)
        for name in ("account", "request", "allocation", "pool", "node", "job")
    ),
    ("user-detail", "get", "person", EVERYONE, None),
    ("user-me", "get", "", EVERYONE, None),
    ("user-list", "post", "", ADMINISTRATOR, {"username": "new"}),
    ("user-detail", "patch", "person", ADMINISTRATOR, {"is_trusted": True}),
    ("user-password-link", "post", "person", ADMINISTRATOR, None),
    ("token-detail", "delete", "token", OWNER, None),
    ("notification-mark-read", "post", "", EVERYONE, None),
    ("account-list", "post", "", MANAGERS_ABOVE, {"name": "new", "parent": "language"}),
    ("account-move", "post", "account", MANAGERS_ABOVE, {"parent": "language"}),
    ("account-archive", "post", "account", MANAGERS_ABOVE, None),
    ("account-set-member", "post", "account", MANAGERS_ABOVE, {"user": "bob"}),
    ("account-remove-member", "post", "account", MANAGERS_ABOVE, {"user": "amir"}),
    ("request-list", "post", "", MEMBERS, AMOUNT | {"purpose": "Tests."}),
    ("request-inbox", "get", "", EVERYONE, None),
    ("request-approve", "post", "request", PARENTS_MANAGER, {}),
    ("request-refuse", "post", "request", PARENTS_MANAGER, {"reason": "No."}),
    ("request-withdraw", "post", "request", OWNER, None),
    ("allocation-list", "post", "", PARENTS_MANAGER, AMOUNT),
    ("allocation-cut", "post", "allocation", PARENTS_MANAGER, {"weight": 1, "reason": "Less."}),
    ("allocation-use", "get", "allocation", EVERYONE, None),
    ("pool-list", "post", "", ADMINISTRATOR, {"name": "new", "virtual_nodes": 1, "virtual_gpus": 1}),
    ("pool-detail", "patch", "pool", ADMINISTRATOR, {"gpus": 8}),
    ("pool-standings", "get", "pool", EVERYONE, None),
    ("pool-use", "get", "pool", EVERYONE, None),
    ("pool-long-slices", "post", "pool", PARENTS_MANAGER, {"project": "language/chat", "slice": "1d"}),
    ("node-drain", "post", "node", OPERATORS, {"reason": "Fan"}),
    ("node-resume", "post", "node", OPERATORS, None),
    ("job-list", "post", "", MEMBERS, DRAFT | {"command": "train"}),
    ("job-quote", "post", "", MEMBERS, DRAFT),
    ("job-detail", "patch", "job", CONTROLLERS, {"priority": 1}),
    *((f"job-{verb}", "post", "job", CONTROLLERS, None) for verb in ("hold", "release", "cancel", "drill")),
    ("job-extend", "post", "job", CONTROLLERS, {"by": "1m"}),
    ("job-resubmit", "post", "job", OWNER, None),
    ("job-alternatives", "get", "job", CONTROLLERS, None),
    ("job-runs", "get", "job", EVERYONE, None),
    ("job-program", "get", "job", READERS, None),
    ("job-log", "get", "job", READERS, None),
]


@pytest.fixture
def url_of(lab):
    lab.fund(lab.language, 8)
    subjects = {
        "allocation": lab.fund(lab.chat, 4).pk,
        "account": lab.chat.pk,
        "person": lab.amir.pk,
        "token": create_token(actor=lab.alice, name="laptop")[0].pk,
        "request": lab.ask(lab.alice, lab.chat).pk,
        "job": lab.start(lab.alice).pk,
        "first": 1,
        "node": Node.objects.first().pk,
        "pool": lab.pool.name,
    }
    return lambda route, names: reverse(route, args=[subjects[name] for name in names.split()])


def let_in(clients, method, url, body=None):
    """Who is not turned away. Each call is undone, so that all meet the same state."""
    admitted = set()
    for username, client in clients.items():
        with transaction.atomic():
            status = getattr(client(), method)(url, body).status_code
            transaction.set_rollback(True)
        assert status != 405
        if status not in (401, 403, 404):
            admitted.add(username)
    return admitted


def cast(lab):
    return [lab.director, lab.manager, lab.alice, lab.amir, lab.bob, lab.on_call]


def test_pages(lab, url_of, browse, client):
    for route, (method, names, _) in PAGES.items():
        assert getattr(client, method)(url_of(route, names)).url.startswith("/sign-in/"), route
    clients = {user.username: lambda user=user: browse(user) for user in cast(lab)}
    found = {
        route: let_in(clients, method, url_of(route, names)) for route, (method, names, _) in PAGES.items()
    }
    assert found == {route: allowed for route, (_, _, allowed) in PAGES.items()}


def test_api(lab, url_of, api, browse):
    clients = {user.username: lambda user=user: api(user) for user in cast(lab)}
    clients["a browser's cookie"] = lambda: browse(lab.director)
    for route, method, names, allowed, body in API:
        url = url_of(f"api:{route}", names)
        assert let_in(clients, method, url, body) == allowed, (route, method)
        if method != "get":
            assert getattr(api(lab.director, read_only=True), method)(url, body).status_code == 403


def route_names(patterns, prefix=""):
    for pattern in patterns:
        if isinstance(pattern, URLResolver):
            yield from route_names(
                pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else prefix
            )
        else:
            yield prefix + pattern.name


def test_every_route_is_in_the_tables():
    listed = PUBLIC | PAGES.keys() | {f"api:{route}" for route, *_ in API}
    assert set(route_names(get_resolver().url_patterns)) == listed
