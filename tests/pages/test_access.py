"""Who gets in where. A route that is missing from these tables fails the last test."""

from datetime import UTC, datetime

import pytest
from django.db import transaction
from django.urls import URLResolver, get_resolver, reverse

from budgets.services.groups import add_group_rule
from budgets.services.outcomes import record_outcome
from gpuportal.core.machine_tokens import create_machine_token
from gpuportal.core.tokens import create_token
from metrics.parking.exemptions import ask_for_exemption
from metrics.pyramid.weekly import subscribe
from metrics.what_if import start_what_if
from scheduling.models import Gpu, Node
from scheduling.services.maintenance import plan_maintenance
from scheduling.services.sweeps import submit_sweep

EVERYONE = {"director", "manager", "alice", "amir", "bob", "oncall"}
ADMINISTRATOR = {"director"}
OPERATORS = {"director", "oncall"}
# The subjects are all of the project chat, and alice is the one who asked or submitted.
OWNER = {"alice"}
MEMBERS = {"alice", "amir"}
PARENTS_MANAGER = {"manager"}
MANAGERS_ABOVE = {"director", "manager"}
CONTROLLERS = OWNER | MANAGERS_ABOVE
INVOLVED = MEMBERS | MANAGERS_ABOVE
READERS = INVOLVED | {"oncall"}

PUBLIC = {
    "healthz",
    "metrics",  # takes a machine token: see tests/reports/test_prometheus.py
    "sign-in",
    "admin-sign-in",
    "demo-sign-in",
    "oidc-begin",
    "oidc-callback",
    "forgotten-password",
    "api:saved",  # its address is the secret: see tests/test_job_module.py
    "welcome",
    "choose-password",
    "sign-out",
    "api:samples",  # for machine tokens alone: see tests/telemetry/test_receiving.py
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
            "clusters",
            "repairs",
            "tree",
            "rules",
        ],
        ("get", "", EVERYONE),
    ),
    "preferences": ("get", "", EVERYONE),
    "propose-project": ("get", "", EVERYONE),
    "site-settings": ("get", "", ADMINISTRATOR),
    "flags": ("get", "", EVERYONE),
    "job-activity": ("get", "job", EVERYONE),
    "ask-for-exemption": ("get", "job", OWNER),
    **dict.fromkeys(
        ["grant-exemption", "refuse-exemption"], ("post", "exemption", MANAGERS_ABOVE | OPERATORS)
    ),
    "cluster-telemetry": ("post", "cluster", ADMINISTRATOR),
    "machine-tokens": ("get", "", ADMINISTRATOR),
    "revoke-machine-token": ("post", "machine", ADMINISTRATOR),
    "edit-request": ("get", "request", OWNER),
    "request-fit": ("post", "request", EVERYONE),
    "room-plot": ("get", "request", EVERYONE),
    "comment": ("post", "request", INVOLVED),
    "start-what-if": ("post", "request", PARENTS_MANAGER),
    "what-if": ("get", "whatif", EVERYONE),
    "statement": ("get", "allocation", EVERYONE),
    "follow-up": ("get", "allocation kind", MEMBERS),
    "hand-back": ("get", "allocation", MEMBERS | PARENTS_MANAGER),
    "lend": ("get", "allocation", MEMBERS | PARENTS_MANAGER),
    "transfer": ("get", "allocation", PARENTS_MANAGER),
    "add-outcome": ("get", "allocation", INVOLVED),
    "remove-outcome": ("post", "outcome", INVOLVED),
    "rollover": ("get", "parent", PARENTS_MANAGER),
    "job-quote": ("post", "", EVERYONE),
    "terminal-login": ("get", "digest", EVERYONE),
    "group-rules": ("get", "", ADMINISTRATOR),
    "remove-group-rule": ("post", "rule", ADMINISTRATOR),
    "cancel-sweep": ("post", "sweep", CONTROLLERS),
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
    "gpu": ("get", "gpu", EVERYONE),
    "gpu-card": ("get", "gpu", EVERYONE),
    "node": ("get", "node", EVERYONE),
    "drain-node": ("get", "node", OPERATORS),
    "resume-node": ("post", "node", OPERATORS),
    **dict.fromkeys(["plan-maintenance", "pause-pool"], ("get", "pool", OPERATORS)),
    **dict.fromkeys(["resume-pool", "verify-books"], ("post", "pool", OPERATORS)),
    "end-maintenance": ("post", "maintenance", OPERATORS),
    **dict.fromkeys(["emergency-stop", "replace-node"], ("get", "job", OPERATORS)),
    "add-cluster": ("get", "backend", ADMINISTRATOR),
    "cluster": ("get", "cluster", EVERYONE),
    "cluster-use": ("get", "cluster", EVERYONE),
    "cluster-settings": ("get", "cluster", ADMINISTRATOR),
    "make-default": ("post", "account", MEMBERS),
    "add-pool": ("get", "", ADMINISTRATOR),
    "pool-settings": ("get", "pool", ADMINISTRATOR),
    "pool-plot": ("get", "pool", EVERYONE),
    "report": ("get", "", EVERYONE),
    "report-level": ("get", "level", EVERYONE),
    "report-plot": ("get", "level", EVERYONE),
    "report-table": ("get", "table", EVERYONE),
    "subscribe": ("post", "pool account", MANAGERS_ABOVE),
    "unsubscribe": ("post", "subscription", PARENTS_MANAGER),
}

DAYS = {"first_day": "2027-03-01", "last_day": "2027-03-02"}
AMOUNT = DAYS | {"account": "language/chat", "pool": "h100", "gpu_hours": 1}
WINDOW = {"starts_at": datetime(2027, 4, 1, tzinfo=UTC), "ends_at": datetime(2027, 4, 2, tzinfo=UTC)}
TO_SPEECH = {"to": "language/speech", "reason": "A deadline."}
DRAFT = {"project": "language/chat", "pool": "h100", "gpus": 1, "slice": "1h"}
# Route, method, what its arguments name, who gets past the permission check, and the body.
API = [
    *(
        (f"{name}-list", "get", "", EVERYONE, None)
        for name in ("user", "token", "notification", "account", "request", "allocation", "ledgerentry")
    ),
    *(
        (f"{name}-list", "get", "", EVERYONE, None)
        for name in ("pool", "cluster", "outsiderun", "node", "gpu", "job")
    ),
    *(
        (f"{name}-detail", "get", name, EVERYONE, None)
        for name in ("account", "request", "allocation", "pool", "cluster", "node", "job")
    ),
    ("user-detail", "get", "person", EVERYONE, None),
    ("user-me", "get", "", EVERYONE, None),
    ("user-list", "post", "", ADMINISTRATOR, {"username": "new"}),
    ("user-detail", "patch", "person", ADMINISTRATOR, {"is_trusted": True}),
    ("user-password-link", "post", "person", ADMINISTRATOR, None),
    ("token-detail", "delete", "token", OWNER, None),
    *((f"{name}-list", "get", "", EVERYONE, None) for name in ("flag", "exemption")),
    *(
        (f"exemption-{verb}", "post", "exemption", MANAGERS_ABOVE | OPERATORS, None)
        for verb in ("grant", "refuse")
    ),
    ("node-readings", "get", "node", EVERYONE, None),
    ("cluster-telemetry", "get", "cluster", EVERYONE, None),
    ("cluster-telemetry", "patch", "cluster", ADMINISTRATOR, {"exporter_url": ""}),
    ("machinetoken-list", "get", "", ADMINISTRATOR, None),
    ("machinetoken-detail", "delete", "machine", ADMINISTRATOR, None),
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
    ("request-detail", "patch", "request", OWNER, {"gpus": 1}),
    ("request-room", "get", "request", EVERYONE, None),
    ("request-remarks", "get", "request", EVERYONE, None),
    ("request-comment", "post", "request", INVOLVED, {"text": "Hello."}),
    ("request-ask-for-changes", "post", "request", PARENTS_MANAGER, {"reason": "Less."}),
    ("request-pass-up", "post", "request", PARENTS_MANAGER, {}),
    ("request-what-if", "post", "request", PARENTS_MANAGER, {}),
    ("whatif-detail", "get", "whatif", EVERYONE, None),
    ("allocation-statement", "get", "allocation", EVERYONE, None),
    ("allocation-hand-back", "post", "allocation", MEMBERS | PARENTS_MANAGER, {}),
    ("allocation-lend", "post", "allocation", MEMBERS | PARENTS_MANAGER, DAYS | TO_SPEECH | {"weight": 1}),
    ("allocation-transfer", "post", "allocation", PARENTS_MANAGER, TO_SPEECH),
    ("outcome-list", "get", "", EVERYONE, None),
    ("outcome-detail", "delete", "outcome", INVOLVED, None),
    ("rollover-preview", "post", "", PARENTS_MANAGER, {"account": "language", "pool": "h100"}),
    ("rollover-apply", "post", "", PARENTS_MANAGER, {"account": "language", "pool": "h100"}),
    ("preferences", "get", "", EVERYONE, None),
    ("preferences", "patch", "", EVERYONE, {"muted": ["job_failed"]}),
    ("settings", "get", "", ADMINISTRATOR, None),
    ("settings", "patch", "", ADMINISTRATOR, {"overdue_days": 2}),
    ("allocation-list", "post", "", PARENTS_MANAGER, AMOUNT),
    ("allocation-cut", "post", "allocation", PARENTS_MANAGER, {"weight": 1, "reason": "Less."}),
    ("delivery-list", "get", "", ADMINISTRATOR, None),
    ("job-activity", "get", "job", EVERYONE, None),
    ("allocation-use", "get", "allocation", EVERYONE, None),
    ("pool-list", "post", "", ADMINISTRATOR, {"name": "new", "virtual_nodes": 1, "virtual_gpus": 1}),
    ("pool-detail", "patch", "pool", ADMINISTRATOR, {"gpus": 8}),
    ("pool-standings", "get", "pool", EVERYONE, None),
    ("pool-use", "get", "pool", EVERYONE, None),
    *((f"report-{part}", "get", "pool", EVERYONE, None) for part in ("detail", "nodes", "outages", "jobs")),
    ("subscription-list", "get", "", EVERYONE, None),
    ("subscription-list", "post", "", MANAGERS_ABOVE, {"pool": "h100", "account": "language/chat"}),
    ("subscription-detail", "delete", "subscription", PARENTS_MANAGER, None),
    ("pool-long-slices", "post", "pool", PARENTS_MANAGER, {"project": "language/chat", "slice": "1d"}),
    ("cluster-list", "post", "", ADMINISTRATOR, {"name": "new", "pool": "new", "backend": "local"}),
    ("cluster-detail", "patch", "cluster", ADMINISTRATOR, {"governed": True}),
    ("cluster-check-connection", "post", "", ADMINISTRATOR, {"backend": "local"}),
    ("cluster-outside-use", "get", "cluster", EVERYONE, None),
    ("account-make-default", "post", "account", MEMBERS, None),
    ("maintenance-list", "get", "", EVERYONE, None),
    ("maintenance-list", "post", "", OPERATORS, {"pool": "h100", "reason": "Drivers"} | WINDOW),
    ("maintenance-detail", "get", "maintenance", EVERYONE, None),
    ("maintenance-end", "post", "maintenance", OPERATORS, None),
    ("pool-pause", "post", "pool", OPERATORS, {"reason": "Storage"}),
    ("pool-resume", "post", "pool", OPERATORS, None),
    ("pool-verify", "post", "pool", OPERATORS, None),
    ("job-emergency-stop", "post", "job", OPERATORS, {"reason": "Fire"}),
    (
        "job-replace-node",
        "post",
        "job",
        OPERATORS,
        lambda: {"node": Node.objects.first().pk, "reason": "Slow"},
    ),
    ("search", "get", "", EVERYONE, {"q": "n1"}),
    ("node-drain", "post", "node", OPERATORS, {"reason": "Fan"}),
    ("node-resume", "post", "node", OPERATORS, None),
    ("job-list", "post", "", MEMBERS, DRAFT | {"command": "train"}),
    ("sweep-list", "post", "", MEMBERS, DRAFT | {"command": "train", "variations": [{}]}),
    ("sweep-detail", "get", "sweep", EVERYONE, None),
    ("sweep-cancel", "post", "sweep", CONTROLLERS, None),
    ("token-current", "get", "", EVERYONE, None),
    ("auditevent-list", "get", "", OPERATORS, None),
    ("grouprule-list", "get", "", ADMINISTRATOR, None),
    ("grouprule-list", "post", "", ADMINISTRATOR, {"group": "ops", "role": "on_call"}),
    ("grouprule-detail", "delete", "rule", ADMINISTRATOR, None),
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
    allocation, asked = lab.fund(lab.chat, 4), lab.ask(lab.alice, lab.chat)
    subjects = {
        "allocation": allocation.pk,
        "outcome": record_outcome(actor=lab.alice, allocation=allocation, kind="paper", title="A paper").pk,
        "whatif": start_what_if(actor=lab.manager, request=asked).pk,
        "subscription": subscribe(actor=lab.manager, pool=lab.pool, account=lab.language).pk,
        "level": "impact",
        "table": "summary",
        "kind": "top_up",
        "parent": lab.language.pk,
        "account": lab.chat.pk,
        "person": lab.amir.pk,
        "token": create_token(actor=lab.alice, name="laptop")[0].pk,
        "machine": create_machine_token(actor=lab.director, name="nodes", scope="collect")[0].pk,
        "request": asked.pk,
        "job": lab.start(lab.alice).pk,
        "sweep": submit_sweep(
            actor=lab.alice,
            project=lab.chat,
            pool=lab.pool,
            gpus=1,
            slice_s=600,
            command="x",
            variations=[{}],
        ).pk,
        "rule": add_group_rule(actor=lab.director, group="staff", role="visitor").pk,
        "digest": "0" * 64,
        "first": 1,
        "gpu": Gpu.objects.first().pk,
        "node": Node.objects.first().pk,
        "pool": lab.pool.name,
        "cluster": "h100",
        "backend": "slurm",
        "maintenance": plan_maintenance(actor=lab.on_call, pool=lab.pool, reason="Drivers", **WINDOW).pk,
    }
    job = lab.alice.jobs.get(pk=subjects["job"])
    subjects["exemption"] = ask_for_exemption(actor=lab.alice, job=job, length_s=3600, reason="Debugging.").pk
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
        url, body = url_of(f"api:{route}", names), body() if callable(body) else body
        assert let_in(clients, method, url, body) == allowed, (route, method)
        if method != "get":
            assert getattr(api(lab.director, read_only=True), method)(url, body).status_code == 403


def route_names(patterns, prefix=""):
    for pattern in patterns:
        if getattr(pattern, "namespace", None) == "admin":
            continue
        if isinstance(pattern, URLResolver):
            yield from route_names(
                pattern.url_patterns, f"{pattern.namespace}:" if pattern.namespace else prefix
            )
        else:
            yield prefix + pattern.name


def test_every_route_is_in_the_tables():
    listed = PUBLIC | PAGES.keys() | {f"api:{route}" for route, *_ in API}
    # tests/pages/test_admin.py covers the admin.
    assert set(route_names(get_resolver().url_patterns)) == listed
