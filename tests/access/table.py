"""Who may do what, on every route. test_routes.py tries each row as everyone, and fails if one is missing."""

from typing import Any, NamedTuple

from metrics.reports.tables import TABLES
from tests.fake_cluster import POD_TOKEN
from tests.lab import MORNING
from tests.lab_file.uploads import confirmation_of

from . import scene

# director is an administrator and manages the root, and admin is an administrator and nothing else.
# manager runs language, which holds chat (alice, amir) and speech (sam). other_manager runs another subtree.
# outsider is in no account.
EVERYONE = {"director", "admin", "manager", "other_manager", "alice", "amir", "sam", "oncall", "outsider"}
ADMINISTRATORS = {"director", "admin"}
OPERATORS = ADMINISTRATORS | {"oncall"}
OWNER = {"alice"}
MEMBERS = {"alice", "amir"}
PARENTS_MANAGER = {"manager"}
MANAGERS_ABOVE = {"director", "manager"}
GROUP_MANAGERS = MANAGERS_ABOVE | {"other_manager"}
ORGANISERS = MANAGERS_ABOVE | ADMINISTRATORS
CONTROLLERS = OWNER | MANAGERS_ABOVE
INVOLVED = MEMBERS | MANAGERS_ABOVE
READERS = INVOLVED | OPERATORS
NOBODY = set()
# Stands for all of the above, and for all who are not signed in.
PUBLIC = {"public"}

# Who may ever be sent each secret of the scene, on any route.
SECRETS = {
    **dict.fromkeys([scene.COMMAND, scene.DIRECTORY, scene.VARIABLE, scene.LOG, scene.BRANCH], READERS),
    **dict.fromkeys([scene.SWEPT, scene.RESULT], READERS),
    scene.DIFF: OWNER,
    scene.FUNDING_CODE: INVOLVED | ADMINISTRATORS,
    **dict.fromkeys([scene.JUPYTER_TOKEN, POD_TOKEN], OWNER),
    **dict.fromkeys([scene.POD_TEMPLATE, scene.EXPORTER, scene.WEBHOOK], ADMINISTRATORS),
    # Administrators can read these two in the admin.
    **dict.fromkeys([scene.DRAFT, scene.NEWS], OWNER | ADMINISTRATORS),
    **dict.fromkeys([scene.VALUE, scene.PASSWORD_LINK], NOBODY),
}


class Row(NamedTuple):
    """`route` is followed by the subjects that are its arguments."""

    method: str
    route: str
    who: set[str]
    body: Any
    changes: bool

    @property
    def name(self):
        return self.route.partition(" ")[0]

    @property
    def arguments(self):
        return self.route.partition(" ")[2]


def see(route, who=EVERYONE, **query):
    return [Row("get", route, who, query, changes=False)]


def see_each(routes, who=EVERYONE):
    return [row for route in routes.split(",") for row in see(route.strip(), who)]


def ask(route, who, **body):
    """A POST that only works something out."""
    return [Row("post", route, who, body, changes=False)]


def do(route, who, method="post", **body):
    """It must change something for these people, and nothing for anyone else."""
    return [Row(method, route, who, body, changes=True)]


def form(route, who, **body):
    return see(route, who) + do(route, who, **body)


DAYS = {"first_day": "2027-03-01", "last_day": "2027-03-02"}
APRIL = {"first_day": "2027-03-31", "last_day": "2027-04-30"}
HOURS = DAYS | {"pool": "$pool_id", "gpu_hours": 1}
ASKED = HOURS | {"account": "$account", "purpose": "Tests."}
DECISION = DAYS | {"gpu_hours": 1, "version": "$version", "reason": "So."}
STANDING = {"gpu_hours": 10, "every": "month"}
JOB = {"project": "$account", "pool": "$pool_id", "gpus": 1, "slice_s": "1h", "funded": True}
TIMES = {"gpus": 1, "starts_at": "10 Mar 10:00", "ends_at": "1h"}
BOOKED = TIMES | {"project": "$account", "pool": "$pool_id", "purpose": "Tests."}
SLURM = {"partition": "gpu", "slurm_conf": "/none"}
NEWCOMER = confirmation_of("new")
SEARCHES = ("s3cr3t", scene.HOSTILE[:12], "alice")

PAGES = [
    # Getting in. What lies behind each has its tests in tests/sign_in/.
    *see_each(
        "healthz, sign-in, admin-sign-in, forgotten-password, welcome key, choose-password a b", PUBLIC
    ),
    *see_each("manual, manual-page glossary.md", PUBLIC),
    *ask("sign-in", PUBLIC),
    *ask("admin-sign-in", PUBLIC),
    *ask("sign-out", EVERYONE),
    # Only in the demo, and only with a provider.
    *ask("demo-sign-in alice", NOBODY),
    *ask("oidc-begin", NOBODY),
    *see("oidc-callback", NOBODY),
    *see("metrics", {"metrics token"}),
    # A person's own
    *see("home"),
    *form("profile", EVERYONE, name="laptop", days=1),
    *form("terminal-login digest", EVERYONE, name="laptop", days=1),
    *do("revoke-token token", OWNER),
    *see("change-password"),
    *ask("change-password", EVERYONE),
    *form("notifications", EVERYONE),
    *do("open-notification notification", OWNER, "get"),
    *form("preferences", EVERYONE, email="me@example.org"),
    # The office
    *see("people"),
    *see("setup", ADMINISTRATORS),
    *ask("setup", ADMINISTRATORS, step="pool"),
    *form("add-person", ADMINISTRATORS, username="new"),
    *form("change-person person", ADMINISTRATORS, is_active=True, is_superuser=True),
    *do("password-link person", ADMINISTRATORS),
    *see("download-lab-file", ADMINISTRATORS),
    *form("lab-file", ADMINISTRATORS, **NEWCOMER),
    *form("people-sheet", ADMINISTRATORS, **NEWCOMER),
    *form("deactivate-person person", ADMINISTRATORS),
    *form("site-settings", ADMINISTRATORS, overdue_days=2, keep_variables_days=14),
    *form("machine-tokens", ADMINISTRATORS, name="new", scope="collect"),
    *do("revoke-machine-token machine", ADMINISTRATORS),
    *form("group-rules", ADMINISTRATORS, group="ops", role="on_call"),
    *do("remove-group-rule rule", ADMINISTRATORS),
    # The tree
    *see_each("tree, account account, account parent, account hostile"),
    *do("account account", ORGANISERS, user="amir", role="manager"),
    *form("add-account parent", ORGANISERS, name="new", is_project=True),
    *form("move-account empty", ORGANISERS, parent="$group"),
    *form("rename-account empty", ORGANISERS, name="renamed"),
    *form("default-pool empty", ORGANISERS, pool=""),
    *do("archive-account empty", ORGANISERS),
    *do("remove-member account person", ORGANISERS),
    *do("make-default account", MEMBERS),
    *see_each("standing-approval parent, standing-approval root, advice parent, advice root, deputies"),
    *do("standing-approval parent", PARENTS_MANAGER, **STANDING, starter_days=7, most_starters=1),
    *do("end-standing-approval standing", PARENTS_MANAGER),
    *do("deputies", GROUP_MANAGERS, user="bob", **DAYS),
    *do("end-deputy deputy", ADMINISTRATORS | {"manager", "sam"}),
    # Requests
    *see_each("requests, ask, request request, request refused, request hostile_request, what-if whatif"),
    *see_each("room-plot request, room-plot hostile_request"),
    *see("requests", csv=""),
    *see_each("request draft, room-plot draft, edit-request draft", OWNER),
    *do("ask", MEMBERS, **ASKED),
    *form("propose-project", EVERYONE, **ASKED | {"account": "$parent", "new_project": "new"}),
    *form("follow-up allocation top_up", MEMBERS, **ASKED),
    *form("edit-request request", OWNER, **ASKED, version="$version"),
    *do("withdraw-request request", OWNER),
    *do("comment request", INVOLVED, text="Hello."),
    *do("request request", PARENTS_MANAGER, **DECISION),
    *do("request request", PARENTS_MANAGER, **DECISION, refuse=""),
    *do("request request", PARENTS_MANAGER, **DECISION, changes=""),
    *do("request large", PARENTS_MANAGER, **DECISION | {"gpu_hours": 7 * 48}, pass_up=""),
    *ask("request-fit request", EVERYONE, **DECISION),
    *ask("request-fit draft", OWNER, **DECISION),
    *do("start-what-if request", PARENTS_MANAGER, **DAYS, gpu_hours=1, version="$version"),
    # Bookings
    *see_each("bookings, book, booking booking, booking hostile_booking, request booking_request"),
    *do("book", MEMBERS, **BOOKED),
    *form("edit-booking-request booking_request", OWNER, **BOOKED),
    *do("request booking_request", PARENTS_MANAGER, **TIMES, version=1),
    *ask("booking-fit booking_request", EVERYONE, **TIMES),
    *do("start-booking-what-if booking_request", PARENTS_MANAGER, **TIMES),
    *form("shorten-booking booking", MEMBERS | PARENTS_MANAGER, starts_at="10:00", ends_at="1h", version=1),
    *form("give-back-booking booking", MEMBERS | PARENTS_MANAGER, version=1),
    *form("call-off-booking booking", PARENTS_MANAGER | OPERATORS, reason="Repairs.", version=1),
    *form("booking-feed-address", EVERYONE),
    *do("revoke-booking-feed", OWNER),
    *see("booking-feed feed_key", PUBLIC, pool="h100"),  # its address is the secret
    *see("booking-feed wrong", NOBODY),
    # Allocations
    *see_each("allocations, allocation allocation, allocation-plot allocation, statement allocation"),
    *see("allocations", csv=""),
    *form("grant account", PARENTS_MANAGER, **HOURS),
    *form("cut-allocation allocation", PARENTS_MANAGER, weight=1, reason="Less."),
    *form("hand-back allocation", MEMBERS | PARENTS_MANAGER, gpu_hours=1),
    *form("lend allocation", MEMBERS | PARENTS_MANAGER, **DAYS, to="$sibling", weight=1),
    *form("recall allocation", MEMBERS | PARENTS_MANAGER, **DAYS, to="$sibling"),
    *form("transfer allocation", PARENTS_MANAGER, to="$sibling", gpu_hours=1, reason="A deadline."),
    *do("transfer-what-if allocation", PARENTS_MANAGER, to="$sibling", gpu_hours=1),
    *form("add-outcome allocation", INVOLVED, kind="paper", title="A paper"),
    *do("remove-outcome outcome", INVOLVED),
    *see("rollover parent", PARENTS_MANAGER),
    *see("rollover root", {"director"}),
    *ask("rollover root", {"director"}, **APRIL, pool="$pool_id", export=""),
    *do("rollover root", {"director"}, **APRIL, pool="$pool_id", fingerprint="$fingerprint", apply=""),
    # Money
    *see_each("prices, monthly-statement"),
    *do("prices", ADMINISTRATORS, pool="$pool_id", per_gpu_hour=3, first_day="2027-03-01"),
    *do("remove-price price", ADMINISTRATORS),
    *form("currency", ADMINISTRATORS, currency="USD"),
    *form("funding-code allocation", ORGANISERS, code="A-1", first_day="2027-03-01"),
    *do("close-month 2027-02", ADMINISTRATORS),
    # Jobs
    *see_each(
        "queue, ended-jobs, submit, job job, job ended, job held, job waiting, job-activity held, flags"
    ),
    *do("submit", MEMBERS, **JOB, command="train", notice_signal="SIGTERM"),
    *ask("job-quote", EVERYONE, **JOB),
    *see_each("run-log job 1, run-log ended 1", READERS),
    *see("run-log job 1", READERS, download="", rank=1),
    *form("change-job waiting", CONTROLLERS, slice_s="1h", priority=1, funded=True),
    *form("extend-slice job", CONTROLLERS, by_s="1m"),
    *do("hold-job waiting", CONTROLLERS),
    *do("release-job held", CONTROLLERS),
    *do("finish-job unclear", CONTROLLERS),
    *do("cancel-job job", CONTROLLERS),
    *do("drill job", CONTROLLERS),
    *do("cancel-sweep sweep", CONTROLLERS),
    *see_each("sweeps, sweep failed_sweep, sweep stuck_sweep, sweep-results failed_sweep"),
    *see_each("pipelines, pipeline pipeline, submit-pipeline, job child"),
    *do("submit-pipeline", MEMBERS, yaml="{project: language/chat, pool: h100, steps: {a: {command: x}}}"),
    *form("limit-sweep sweep", CONTROLLERS, max_running=1),
    *do("retry-sweep failed_sweep", OWNER),
    *do("retry-all-of-sweep failed_sweep", OWNER),
    *do("retry-pipeline pipeline", OWNER),
    *do("retry-all-of-pipeline pipeline", OWNER),
    *do("cancel-pipeline pipeline", CONTROLLERS),
    *do("stop-job-waiting child", CONTROLLERS),
    *do("stop-sweep-waiting stuck_sweep", CONTROLLERS),
    *do("resubmit-job ended", OWNER),
    *form("job-variables waiting", OWNER, environment="A=1"),
    *see("job-diff job", OWNER),
    *see_each("job-session session, job-kubeconfig session", OWNER),
    *see("job-files"),
    *see("delete-job-files", OWNER, job="$ended"),
    *do("delete-job-files", OWNER, job="$ended"),
    *form("secrets", EVERYONE, name="WANDB", value="0123abcd"),
    *do("delete-secret HF_TOKEN", OWNER),
    *form("ask-for-exemption job", OWNER, length_s="1h", reason="Debugging."),
    *do("grant-exemption exemption", MANAGERS_ABOVE | OPERATORS),
    *do("refuse-exemption exemption", MANAGERS_ABOVE | OPERATORS),
    # Hardware and repairs
    *see_each("gpus, gpu gpu, gpu-card gpu, node node, node drained, repairs, rules, pool-plot pool"),
    *(row for text in SEARCHES for row in see("gpus", q=text)),
    *form("drain-node node", OPERATORS, reason="Fan"),
    *do("resume-node drained", OPERATORS),
    *form(
        "plan-maintenance pool",
        OPERATORS,
        reason="Fan",
        starts_at="2027-05-01T00:00",
        ends_at="2027-05-02T00:00",
    ),
    *do("end-maintenance maintenance", OPERATORS),
    *form("pause-pool pool", OPERATORS, reason="Storage"),
    *do("resume-pool a100", OPERATORS),
    *do("verify-books pool", OPERATORS),
    *form("emergency-stop job", OPERATORS, reason="Fire"),
    *form("replace-node job", OPERATORS, node="$node", reason="Slow"),
    # Clusters and pools
    *see_each("clusters, cluster cluster, cluster a100, cluster-use cluster, cluster-telemetry a100"),
    *do("cluster-telemetry a100", ADMINISTRATORS, exporter_url=""),
    *form("cluster-readiness watched", ADMINISTRATORS),
    *form("add-cluster slurm", ADMINISTRATORS, **SLURM, name="new", pool="new", governed=False),
    *see("slurm-accounts watched", ADMINISTRATORS),
    *form("slurm-account account", ADMINISTRATORS, engine_account="other"),
    *see("import-slurm", ADMINISTRATORS),
    *ask("import-slurm", ADMINISTRATORS, preview=""),
    *ask("add-cluster slurm", ADMINISTRATORS, **SLURM, check=""),
    *form("cluster-settings a100", ADMINISTRATORS, kubeconfig="/other", namespace="jobs", governed=False),
    *form("add-pool", ADMINISTRATORS, name="new", virtual_nodes=1, virtual_gpus=1),
    *see("pool-settings pool", ADMINISTRATORS),
    *ask("pool-settings pool", ADMINISTRATORS),
    # Reports
    *see("report"),
    *(
        row
        for level in ("availability", "occupancy", "impact", "utilization")
        for row in see_each(f"report-level {level}, report-plot {level}")
    ),
    *(row for table in TABLES for row in see(f"report-table {table}")),
    *do("subscribe pool account", ORGANISERS),
    *do("unsubscribe subscription", PARENTS_MANAGER),
]

AMOUNT = DAYS | {"account": "language/chat", "pool": "h100", "gpu_hours": 1}
TO_SPEECH = {"to": "language/speech", "reason": "A deadline."}
DRAFT = {"project": "language/chat", "pool": "h100", "gpus": 1, "slice": "1h"}

SAMPLE = {"at": int(MORNING.timestamp()), "gpus": []}

API = [
    *see_each("docs, schema", PUBLIC),
    *do("saved save_key", PUBLIC),  # its address is the secret
    *ask("saved wrong", NOBODY),
    *see("saved save_key", PUBLIC),
    *see("saved wrong", NOBODY),
    *do("results save_key", PUBLIC, loss=1),
    *ask("results wrong", NOBODY),
    *see("parents save_key", PUBLIC),
    *see("parents wrong", NOBODY),
    *see_each("code-checksums code_key, code-snapshot code_key", PUBLIC),
    *see_each("code-checksums save_key, code-snapshot wrong", NOBODY),
    Row("post", "code-report save_key", PUBLIC, "checksums", changes=True),
    *ask("code-report code_key", NOBODY),
    *do("samples", {"collect token"}, cluster="h100", node="n1", samples=[SAMPLE]),
    # A person's own
    *see_each("user-me, token-list, token-current, notification-list, preferences, subscription-list"),
    *do("token-detail token", OWNER, "delete"),
    *do("notification-mark-read", EVERYONE),
    *do("notification-read notification", OWNER),
    *do("preferences", EVERYONE, "patch", muted=["job_failed"]),
    # The office
    *see_each("user-list, user-detail person"),
    *see_each("settings, delivery-list, machinetoken-list, grouprule-list", ADMINISTRATORS),
    *see("auditevent-list", OPERATORS, limit=1000),
    *do("user-list", ADMINISTRATORS, username="new"),
    *do("user-detail person", ADMINISTRATORS, "patch", is_superuser=True),
    *do("user-password-link person", ADMINISTRATORS),
    *see("lab-export", ADMINISTRATORS),
    *ask("lab-preview", ADMINISTRATORS, yaml="people: [new]"),
    *do("lab-apply", ADMINISTRATORS, yaml="people: [new]"),
    *do("settings", ADMINISTRATORS, "patch", overdue_days=2),
    *do("machinetoken-detail machine", ADMINISTRATORS, "delete"),
    *do("grouprule-list", ADMINISTRATORS, group="ops", role="on_call"),
    *do("grouprule-detail rule", ADMINISTRATORS, "delete"),
    # The tree
    *see_each("account-list, account-detail account"),
    *do("account-list", ORGANISERS, name="new", parent="language"),
    *do("account-move empty", ORGANISERS, parent="language/group"),
    *do("account-rename empty", ORGANISERS, name="renamed"),
    *do("account-set-default-pool empty", ORGANISERS, pool="h100"),
    *do("account-archive empty", ORGANISERS),
    *do("account-set-member account", ORGANISERS, user="bob"),
    *do("account-remove-member account", ORGANISERS, user="amir"),
    *do("account-make-default account", MEMBERS),
    *see_each("standingapproval-list, deputy-list"),
    *see("account-advice parent", pool="h100"),
    *do("standingapproval-list", PARENTS_MANAGER, **STANDING, account="language", pool="h100"),
    *do("standingapproval-detail standing", PARENTS_MANAGER, "delete"),
    *do("deputy-list", GROUP_MANAGERS, user="bob", **DAYS),
    *do("deputy-detail deputy", ADMINISTRATORS | {"manager", "sam"}, "delete"),
    # Requests
    *see_each("request-list, request-inbox, whatif-detail whatif"),
    *see_each("request-detail request, request-room request, request-remarks request"),
    *see_each("request-detail draft, request-room draft, request-remarks draft", OWNER),
    *do("request-list", MEMBERS, **AMOUNT, purpose="Tests."),
    *do("request-detail request", OWNER, "patch", gpus=2),
    *do("request-withdraw request", OWNER),
    *do("request-comment request", INVOLVED, text="Hello."),
    *do("request-approve request", PARENTS_MANAGER),
    *do("request-refuse request", PARENTS_MANAGER, reason="No."),
    *do("request-ask-for-changes request", PARENTS_MANAGER, reason="Less."),
    *do("request-pass-up large", PARENTS_MANAGER),
    *do("request-what-if request", PARENTS_MANAGER, gpu_hours=1),
    *see_each("booking-list, booking-detail booking, booking-use booking, booking-feed"),
    *see("booking-request-fit booking_request"),
    *ask("booking-request-quote", EVERYONE, **TIMES, project="language/chat", pool="h100"),
    *do("booking-request-list", MEMBERS, **BOOKED | {"pool": "h100"}),
    *do("booking-request-detail booking_request", OWNER, "patch", gpus=2),
    *do("booking-request-approve booking_request", PARENTS_MANAGER),
    *do("booking-request-what-if booking_request", PARENTS_MANAGER),
    *do("booking-shorten booking", MEMBERS | PARENTS_MANAGER, ends_at="1h"),
    *do("booking-give-back booking", MEMBERS | PARENTS_MANAGER),
    *do("booking-call-off booking", PARENTS_MANAGER | OPERATORS, reason="Repairs."),
    *do("booking-feed", EVERYONE),
    *do("booking-feed", OWNER, "delete"),
    # Allocations
    *see_each("allocation-list, ledgerentry-list, outcome-list"),
    *see_each("allocation-detail allocation, allocation-statement allocation, allocation-use allocation"),
    *do("allocation-list", PARENTS_MANAGER, **AMOUNT),
    *do("allocation-cut allocation", PARENTS_MANAGER, weight=1, reason="Less."),
    *do("allocation-hand-back allocation", MEMBERS | PARENTS_MANAGER),
    *do("allocation-lend allocation", MEMBERS | PARENTS_MANAGER, **DAYS, **TO_SPEECH, weight=1),
    *do("allocation-recall allocation", MEMBERS | PARENTS_MANAGER, **TO_SPEECH),
    *do("allocation-transfer allocation", PARENTS_MANAGER, **TO_SPEECH),
    *do("allocation-what-if allocation", PARENTS_MANAGER, to="language/speech", gpu_hours=1),
    *do("outcome-list", INVOLVED, allocation="$allocation", kind="paper", title="A paper"),
    *do("outcome-detail outcome", INVOLVED, "delete"),
    *see_each("price-list, currency, monthly-statement-list"),
    *do("price-list", ADMINISTRATORS, pool="h100", per_gpu_hour="3"),
    *do("price-detail price", ADMINISTRATORS, "delete"),
    *do("currency", ADMINISTRATORS, "patch", currency="USD"),
    *see("funding-codes allocation", INVOLVED | ADMINISTRATORS),
    *do("funding-codes allocation", ORGANISERS, code="A-1"),
    *see("monthly-statement-detail 2027-03", INVOLVED | ADMINISTRATORS, account="$account"),
    *see("monthly-statement-csv 2027-03", INVOLVED | ADMINISTRATORS, account="$account"),
    *see("monthly-statement-xlsx 2027-03", ORGANISERS, account="$parent"),
    *do("monthly-statement-close 2027-02", ADMINISTRATORS),
    *ask("preview-grant", PARENTS_MANAGER, **AMOUNT),
    *ask("preview-approve", PARENTS_MANAGER, request="$request"),
    *ask("preview-cut", PARENTS_MANAGER, allocation="$allocation", weight=1, reason="Less."),
    *ask("preview-hand-back", MEMBERS | PARENTS_MANAGER, allocation="$allocation"),
    *ask("preview-transfer", PARENTS_MANAGER, allocation="$allocation", **TO_SPEECH),
    *ask("preview-lend", MEMBERS | PARENTS_MANAGER, allocation="$allocation", **DAYS, **TO_SPEECH, weight=1),
    *ask("preview-recall", MEMBERS | PARENTS_MANAGER, allocation="$allocation", **TO_SPEECH),
    *ask("preview-move", ORGANISERS, account="$empty", parent="language/group"),
    *ask("rollover-preview", PARENTS_MANAGER, account="language", pool="h100"),
    *do("rollover-apply", {"director"}, account="$root", pool="h100"),
    # Jobs
    *see_each("job-list, job-detail job, job-runs job, job-runs ended, job-activity job"),
    *see_each(
        "job-events job, job-events ended, job-charge job, sweep-detail sweep, flag-list, exemption-list"
    ),
    *see_each("job-program job, job-log job", READERS),
    *see("job-alternatives waiting", CONTROLLERS),
    *see("job-diff job", OWNER),
    *ask("job-session session", OWNER),
    *ask("job-kubeconfig session", OWNER),
    *do("code-versions", MEMBERS | {"sam"}, commit="b" * 40),
    *ask("job-quote", MEMBERS, **DRAFT),
    *do("job-list", MEMBERS, **DRAFT, **scene.PROGRAM),
    *do("sweep-list", MEMBERS, **DRAFT, **scene.PROGRAM, variations=[{}]),
    *do("job-detail waiting", CONTROLLERS, "patch", priority=1),
    *do("job-hold waiting", CONTROLLERS),
    *do("job-release held", CONTROLLERS),
    *do("job-finish unclear", CONTROLLERS),
    *do("job-cancel job", CONTROLLERS),
    *do("job-drill job", CONTROLLERS),
    *do("job-extend job", CONTROLLERS, by="1m"),
    *do("sweep-cancel sweep", CONTROLLERS),
    *see_each("sweep-list, sweep-results failed_sweep, sweep-parents stuck_sweep, job-parents child"),
    *see_each("pipeline-list, pipeline-detail pipeline"),
    *see("job-results job", READERS),
    *ask("pipeline-check", MEMBERS, steps={"a": DRAFT | scene.PROGRAM}),
    *do("pipeline-list", MEMBERS, steps={"a": DRAFT | scene.PROGRAM}),
    *do("pipeline-retry pipeline", OWNER),
    *do("pipeline-cancel pipeline", CONTROLLERS),
    *do("sweep-detail sweep", CONTROLLERS, "patch", max_running=1),
    *do("sweep-retry failed_sweep", OWNER),
    *do("sweep-stop-waiting stuck_sweep", CONTROLLERS),
    *do("job-stop-waiting child", CONTROLLERS),
    *do("job-resubmit ended", OWNER),
    *do("job-environment waiting", OWNER, environment={"A": "1"}),
    *see_each("job-files-list, job-files-total"),
    *see("job-files-detail ended", READERS),
    *do("job-files-delete ended", OWNER),
    *see("secret-list"),
    *do("secret-list", EVERYONE, name="WANDB", value="0123abcd"),
    *do("secret-detail HF_TOKEN", OWNER, "delete"),
    *do("exemption-list", OWNER, job="$job", length="1h", reason="Debugging."),
    *do("exemption-grant exemption", MANAGERS_ABOVE | OPERATORS),
    *do("exemption-refuse exemption", MANAGERS_ABOVE | OPERATORS),
    # Hardware and repairs
    *see_each("node-list, node-detail node, node-readings node, gpu-list, outsiderun-list"),
    *see_each("gpufault-list, pool-failing-nodes pool"),
    *see_each("maintenance-list, maintenance-detail maintenance"),
    *(row for text in SEARCHES for row in see("search", q=text)),
    *do("node-drain node", OPERATORS, reason="Fan"),
    *do("node-resume drained", OPERATORS),
    *do("maintenance-list", OPERATORS, pool="h100", reason="Drivers", **scene.WINDOW),
    *do("maintenance-end maintenance", OPERATORS),
    *do("pool-pause pool", OPERATORS, reason="Storage"),
    *do("pool-resume a100", OPERATORS),
    *do("pool-verify pool", OPERATORS),
    *do("job-emergency-stop job", OPERATORS, reason="Fire"),
    *do("job-replace-node job", OPERATORS, node="$node", reason="Slow"),
    # Clusters and pools
    *see_each("cluster-list, cluster-detail a100, cluster-outside-use cluster, cluster-telemetry a100"),
    *see_each("pool-list, pool-detail pool, pool-standings pool, pool-use pool"),
    *see("outsidejob-list"),
    *form("cluster-readiness watched", ADMINISTRATORS),
    *do("cluster-list", ADMINISTRATORS, name="new", pool="new", backend="slurm", options=SLURM),
    *do("cluster-detail a100", ADMINISTRATORS, "patch", options={"kubeconfig": "/other"}),
    *see("slurm-accounts watched", ADMINISTRATORS),
    *do("account-set-engine-account account", ADMINISTRATORS, engine_account="other"),
    *ask("slurm-import-preview", ADMINISTRATORS),
    *do("slurm-import-apply", ADMINISTRATORS),
    *ask("cluster-check-connection", ADMINISTRATORS, backend="slurm", options=SLURM),
    *do("cluster-telemetry a100", ADMINISTRATORS, "patch", exporter_url=""),
    *do("pool-list", ADMINISTRATORS, name="new", virtual_nodes=1, virtual_gpus=1),
    *do("pool-detail pool", ADMINISTRATORS, "patch", gpus=20),
    # Reports
    *see_each("report-detail pool, report-nodes pool, report-outages pool, report-jobs pool"),
    *do("subscription-list", ORGANISERS, pool="h100", account="language/chat"),
    *do("subscription-detail subscription", PARENTS_MANAGER, "delete"),
]

# Model, action, subject, and the administrators for whom it works. Nobody else gets into the admin.
ADMIN_ACTIONS = [
    ("core.User", "deactivate", "person", ADMINISTRATORS),
    ("core.User", "activate", "leaver", ADMINISTRATORS),
    ("core.Token", "revoke", "token", ADMINISTRATORS),
    ("core.MachineToken", "revoke", "machine", ADMINISTRATORS),
    ("budgets.Account", "archive", "empty", ADMINISTRATORS),
    *(
        ("budgets.Request", action, subject, who)
        for action in ("approve_as_asked", "ask_for_changes", "refuse")
        for subject, who in [("hostile_request", {"director"}), ("request", NOBODY)]
    ),
    *(
        ("budgets.Allocation", action, subject, who)
        for action in ("end_now", "hand_back_what_is_left")
        for subject, who in [("hostile_allocation", {"director"}), ("allocation", NOBODY)]
    ),
    ("budgets.Outcome", "remove", "outcome", {"director"}),
    ("scheduling.Job", "hold", "waiting", {"director"}),
    ("scheduling.Job", "release", "held", {"director"}),
    ("scheduling.Job", "cancel", "job", {"director"}),
    ("scheduling.Node", "drain", "node", ADMINISTRATORS),
    ("scheduling.Node", "resume", "drained", ADMINISTRATORS),
]
