"""Where the Help link of each of the portal's pages leads."""

from django.http import HttpRequest
from django.urls import reverse

# A place in docs/, and the names of the routes that it explains.
_ROUTES_BY_PLACE = {
    "tutorial/first-job.md": "welcome setup",
    "guides/researchers.md#asking-for-hours": "ask propose-project edit-request follow-up",
    "guides/researchers.md#submitting-a-job": "submit",
    "guides/researchers.md#a-jobs-page": "queue ended-jobs job run-log change-job",
    "guides/researchers.md#what-a-job-leaves": "job-files delete-job-files",
    "guides/researchers.md#what-you-are-told": "notifications preferences",
    "guides/terminal.md": "profile terminal-login",
    "guides/pipelines.md": "pipelines pipeline submit-pipeline",
    "guides/sweeps.md": "sweeps sweep limit-sweep",
    "guides/secrets.md": "secrets job-variables",
    "guides/managers.md#deciding-a-request": "requests request",
    "guides/managers.md#running-the-tree": "account add-account grant move-account rename-account",
    "guides/managers.md#changing-an-allocation": "cut-allocation hand-back transfer lend recall",
    "guides/managers.md#planning-the-next-period": "rollover",
    "guides/managers.md#following-an-allocation": "allocations allocation add-outcome",
    "guides/managers.md#what-to-move": "advice",
    "guides/less-waiting.md#a-standing-approval": "standing-approval",
    "guides/less-waiting.md#a-deputy": "deputies",
    "guides/bookings.md": "bookings booking book edit-booking-request",
    "guides/bookings.md#shortening-and-giving-back": "shorten-booking give-back-booking call-off-booking",
    "guides/bookings.md#in-your-own-calendar": "booking-feed-address",
    "guides/money.md#prices": "prices currency",
    "guides/money.md#funding-codes": "funding-code",
    "guides/money.md#monthly-statements": "monthly-statement",
    "guides/gpu-map.md": "gpus gpu node",
    "guides/reports.md": "report report-level",
    "guides/on-call.md": "repairs pause-pool emergency-stop",
    "guides/on-call.md#maintenance": "plan-maintenance",
    "guides/on-call.md#replacing-a-node": "replace-node",
    "guides/slurm-moving-in.md": "import-slurm",
    "guides/several-pools.md#a-default-pool": "default-pool",
    "guides/slurm-moving-in.md#keeping-the-two-in-step": "slurm-accounts slurm-account",
    "guides/telemetry.md": "cluster-telemetry machine-tokens",
    "guides/telemetry.md#flags": "flags",
    "guides/operating.md#clusters": "clusters add-cluster cluster cluster-settings add-pool",
    "guides/slurm-switching.md#readiness": "cluster-readiness",
    "guides/operating.md#mail-and-the-webhook": "site-settings",
    "guides/lab-file.md": "lab-file",
    "guides/lab-file.md#people-from-a-spreadsheet": "people-sheet",
    "guides/sign-in.md": "people add-person change-person",
    "guides/sign-in.md#when-someone-leaves": "deactivate-person",
    "guides/sign-in.md#passwords": "sign-in change-password forgotten-password choose-password",
    "guides/sign-in.md#openid-connect": "group-rules",
    "reference/rules.md": "rules pool-settings",
    "tutorial/worked-examples.md#a-standing": "tree",
}
PLACES = {route: place for place, routes in _ROUTES_BY_PLACE.items() for route in routes.split()}


def help_url(request: HttpRequest) -> str:
    """The page's own help, or else the manual's first page."""
    route = request.resolver_match.view_name if request.resolver_match else ""
    return reverse("manual") + PLACES.get(route, "")
