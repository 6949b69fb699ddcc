"""/metrics. Every value is read from the database when it is asked for, so all web workers give the same."""

from contextlib import suppress

from django.contrib.auth.decorators import login_not_required
from django.db.models import Count, Min, Sum
from django.db.models.functions import Coalesce, Greatest
from django.http import HttpRequest, HttpResponse
from django.views.decorators.http import require_safe
from prometheus_client import CollectorRegistry, Gauge, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from budgets.models import Pool
from gpuportal.core.clock import to_seconds
from gpuportal.core.services.machine_tokens import Scope, has_scope
from metrics.pyramid.figures import LEVELS
from metrics.pyramid.report import Report, period_between
from metrics.pyramid.totals import StillSumming
from scheduling.models import Cluster, Demand, Gpu, Job, NodeState, OutsideRun, Pause, Plan, Run

# Each gauge's meaning, and its labels after `pool`.
GAUGES: dict[str, tuple[str, list[str]]] = {
    "last_cycle_timestamp_seconds": ("When the dispatcher last planned the pool.", []),
    "paused": ("1 while on-call has paused the pool's dispatching.", []),
    "cluster_up": ("1 if the cluster answered when it was last asked.", ["cluster"]),
    "gpus_installed": ("GPUs on the nodes that the pool's clusters list.", []),
    "gpus_out_of_service": ("GPUs that take no new work, whether or not a run still holds them.", ["cause"]),
    "gpus_faulty": ("GPUs that are faulty, whether or not their nodes are drained.", []),
    "gpus_held": ("GPUs that funded runs, spare runs and outside work hold.", ["kind"]),
    "gpus_parked": ("GPUs of runs that are flagged as parked.", []),
    "jobs": ("Jobs that have not ended.", ["state"]),
    "oldest_funded_wait_timestamp_seconds": ("Since when the longest-waiting funded job has waited.", []),
    "week_ratio": ("A level of the pyramid over the last 7 days. Absent while it is unknown.", ["level"]),
    "week_gpu_seconds": ("Where the last 7 days' GPU time went. The parts add up to installed.", ["part"]),
    "week_held_gpu_seconds": ("What the GPUs that were held in the last 7 days did.", ["part"]),
    "week_thrown_away_gpu_seconds": ("Funded and spare use of the last 7 days that was undone.", ["kind"]),
    "week_owed_gpu_seconds": ("What an account was owed over the last 7 days.", ["account"]),
    "week_delivered_gpu_seconds": ("An account's funded use of the last 7 days that was kept.", ["account"]),
    "week_booked_gpu_seconds": ("An account's booked time of the last 7 days.", ["account", "part"]),
    "week_preemptions": ("Runs that were preempted in the last 7 days.", []),
}


class _Gauges:
    def __init__(self) -> None:
        self.registry = CollectorRegistry()
        self._gauges = {
            name: Gauge(f"gpuportal_{name}", meaning, ["pool", *labels], registry=self.registry)
            for name, (meaning, labels) in GAUGES.items()
        }

    def set(self, name: str, pool: Pool, value: float, *labels: str) -> None:
        self._gauges[name].labels(pool.name, *labels).set(value)


@login_not_required
@require_safe
def scrape(request: HttpRequest) -> HttpResponse:
    if not has_scope(request, Scope.METRICS):
        return HttpResponse(
            "Send a machine token with the scope metrics, as a bearer token.\n",
            content_type="text/plain",
            status=401,
            headers={"WWW-Authenticate": "Bearer"},
        )
    gauges = _Gauges()
    for pool in Pool.objects.all():
        _set_dispatching(gauges, pool)
        _set_gpus(gauges, pool)
        _set_jobs(gauges, pool)
        with suppress(StillSumming):
            # A scrape must be quick, so it leaves a long past to the background task.
            _set_week(gauges, Report(pool, None, period_between(), patience_s=0.5))
    return HttpResponse(generate_latest(gauges.registry), content_type=CONTENT_TYPE_PLAIN_0_0_4)


def _set_dispatching(gauges: _Gauges, pool: Pool) -> None:
    planned_at = Plan.objects.values_list("made_at", flat=True).get(pool=pool)
    gauges.set("last_cycle_timestamp_seconds", pool, to_seconds(planned_at))
    gauges.set("paused", pool, Pause.objects.filter(pool=pool).exists())
    for name, error in Cluster.objects.filter(pool=pool).values_list("name", "error"):
        gauges.set("cluster_up", pool, not error, name)


def _set_gpus(gauges: _Gauges, pool: Pool) -> None:
    states = NodeState.objects.open().filter(node__cluster__pool=pool)
    gauges.set("gpus_installed", pool, states.aggregate(gpus=Sum("installed_gpus", default=0))["gpus"])
    out_of_service = dict(states.values_list("cause").annotate(Sum("out_of_service_gpus")))
    for cause in NodeState.Cause.values:
        gauges.set("gpus_out_of_service", pool, out_of_service.get(cause, 0), cause)
    gauges.set("gpus_faulty", pool, Gpu.objects.filter(node__cluster__pool=pool, healthy=False).count())

    runs = Run.objects.live().filter(cluster__pool=pool)
    held = dict(runs.values_list("funded").annotate(Sum("job__gpus")))
    outside = OutsideRun.objects.live().filter(cluster__pool=pool).aggregate(held=Sum("gpus", default=0))
    for kind, gpus in (
        ("funded", held.get(True, 0)),
        ("spare", held.get(False, 0)),
        ("outside", outside["held"]),
    ):
        gauges.set("gpus_held", pool, gpus, kind)
    parked = runs.exclude(parked_since=None).aggregate(held=Sum("job__gpus", default=0))
    gauges.set("gpus_parked", pool, parked["held"])


def _set_jobs(gauges: _Gauges, pool: Pool) -> None:
    counts = dict(pool.jobs.filter(state__in=Job.OPEN).values_list("state").annotate(Count("id")))
    for state in Job.OPEN:
        gauges.set("jobs", pool, counts.get(state, 0), state.value)
    waiting = Demand.objects.open().filter(pool=pool, job__state=Job.State.WAITING)
    since = Greatest("starts_at", Coalesce("job__requeued_at", "starts_at"))
    if oldest := waiting.aggregate(at=Min(since))["at"]:
        gauges.set("oldest_funded_wait_timestamp_seconds", pool, to_seconds(oldest))


def _set_week(gauges: _Gauges, report: Report) -> None:
    pool, figures = report.pool, report.figures
    for level in LEVELS:
        if (percent := getattr(figures, level)) is not None:
            gauges.set("week_ratio", pool, percent / 100, level)
    for part in ("down", "empty", "outside", "spare", "refunded", "funded"):
        gauges.set("week_gpu_seconds", pool, getattr(figures, part), part)
    for part in ("busy", "idle", "unknown"):
        gauges.set("week_held_gpu_seconds", pool, getattr(figures, part), part)
    gauges.set("week_thrown_away_gpu_seconds", pool, figures.funded_thrown_away, "funded")
    gauges.set("week_thrown_away_gpu_seconds", pool, figures.spare_thrown_away, "spare")
    for delivery in figures.deliveries:
        gauges.set("week_owed_gpu_seconds", pool, delivery.owed, delivery.account.path)
        gauges.set("week_delivered_gpu_seconds", pool, delivery.delivered, delivery.account.path)
        if delivery.booked:
            gauges.set("week_booked_gpu_seconds", pool, delivery.booked_used, delivery.account.path, "used")
            gauges.set("week_booked_gpu_seconds", pool, delivery.booked_idle, delivery.account.path, "idle")
    gauges.set("week_preemptions", pool, report.preemptions.count)
