"""Everything under /api/v1/."""

from django.urls import path
from drf_spectacular.views import SpectacularAPIView, SpectacularSwaggerView
from rest_framework.routers import SimpleRouter

from budgets.api import accounts, deputies, groups, money, monthly_statements, standing_approvals
from gpuportal.core.api import audit, machine_tokens, people, settings
from gpuportal.core.api.schema import KeptSchemaGenerator
from metrics import api as metrics
from metrics.advice import api as advice
from metrics.parking import api as parking
from metrics.readiness.api import ReadinessView
from metrics.reports import api as reports
from metrics.telemetry import api as telemetry
from scheduling.api import (
    associations,
    clusters,
    code_versions,
    faults,
    hardware,
    job_files,
    jobs,
    maintenance,
    pipelines,
    pools,
    results,
    saves,
    search,
    secrets,
    sessions,
    sweeps,
)

from . import allocations, bookings, lab_file, previews, requests, rollover, slurm_import

app_name = "api"

router = SimpleRouter()
router.register("people", people.PersonViewSet)
router.register("tokens", people.TokenViewSet)
router.register("machine-tokens", machine_tokens.MachineTokenViewSet)
router.register("notifications", people.NotificationViewSet)
router.register("accounts", accounts.AccountViewSet)
router.register("lab", lab_file.LabViewSet, basename="lab")
router.register("slurm-import", slurm_import.SlurmImportViewSet, basename="slurm-import")
router.register("group-rules", groups.GroupRuleViewSet)
router.register("standing-approvals", standing_approvals.StandingApprovalViewSet)
router.register("deputies", deputies.DeputyViewSet)
router.register("requests", requests.RequestViewSet)
router.register("allocations", allocations.AllocationViewSet)
router.register("booking-requests", bookings.BookingRequestViewSet, basename="booking-request")
router.register("bookings", bookings.BookingViewSet)
router.register("ledger", allocations.LedgerViewSet)
router.register("prices", money.PriceViewSet)
router.register(
    "monthly-statements", monthly_statements.MonthlyStatementViewSet, basename="monthly-statement"
)
router.register("outcomes", allocations.OutcomeViewSet)
router.register("previews", previews.PreviewViewSet, basename="preview")
router.register("rollover", rollover.RolloverViewSet, basename="rollover")
router.register("what-ifs", metrics.WhatIfViewSet)
router.register("flags", parking.FlagViewSet)
router.register("exemptions", parking.ExemptionViewSet)
router.register("reports", reports.ReportViewSet, basename="report")
router.register("subscriptions", reports.SubscriptionViewSet)
router.register("pools", pools.PoolViewSet)
router.register("clusters", clusters.ClusterViewSet)
router.register("outside-jobs", clusters.OutsideJobViewSet)
router.register("outside-runs", clusters.OutsideRunViewSet)
router.register("nodes", hardware.NodeViewSet)
router.register("gpus", hardware.GpuViewSet)
router.register("gpu-faults", faults.GpuFaultViewSet)
router.register("maintenance", maintenance.MaintenanceViewSet)
router.register("jobs", jobs.JobViewSet)
router.register("sweeps", sweeps.SweepViewSet)
router.register("pipelines", pipelines.PipelineViewSet)
router.register("job-files", job_files.JobFilesViewSet, basename="job-files")
router.register("secrets", secrets.SecretViewSet)
router.register("failed-messages", settings.FailedMessageViewSet)
router.register("audit", audit.AuditViewSet)

urlpatterns = [
    path("samples/", telemetry.SamplesView.as_view(), name="samples"),
    path("saved/<str:key>/", saves.saved, name="saved"),
    path("results/<str:key>/", results.results, name="results"),
    path("parents/<str:key>/", results.parents, name="parents"),
    path("saved/<str:key>/code/", code_versions.report, name="code-report"),
    path("code/<str:key>/checksums/", code_versions.checksums, name="code-checksums"),
    path("code/<str:key>/snapshot/", code_versions.snapshot, name="code-snapshot"),
    path("code-versions/", code_versions.CodeVersionsView.as_view(), name="code-versions"),
    path("jobs/<int:id>/diff/", code_versions.DiffView.as_view(), name="job-diff"),
    path("jobs/<int:id>/session/", sessions.way_into_session, name="job-session"),
    path("jobs/<int:id>/kubeconfig/", sessions.session_kubeconfig, name="job-kubeconfig"),
    path("clusters/<slug:name>/readiness/", ReadinessView.as_view(), name="cluster-readiness"),
    path("nodes/<int:id>/readings/", telemetry.node_readings, name="node-readings"),
    path(
        "clusters/<slug:name>/telemetry/", telemetry.ClusterTelemetryView.as_view(), name="cluster-telemetry"
    ),
    path(
        "",
        SpectacularSwaggerView.as_view(url_name="api:schema", template_name="api_reference.html"),
        name="docs",
    ),
    path("schema/", SpectacularAPIView.as_view(generator_class=KeptSchemaGenerator), name="schema"),
    path("allocations/<int:id>/use/", metrics.allocation_use, name="allocation-use"),
    path("allocations/<int:id>/what-if/", advice.transfer_what_if, name="allocation-what-if"),
    path("accounts/<int:id>/advice/", advice.advice, name="account-advice"),
    path("clusters/<slug:name>/slurm-accounts/", associations.slurm_accounts, name="slurm-accounts"),
    path("pools/<slug:name>/use/", metrics.pool_use, name="pool-use"),
    path("pools/<slug:name>/failing-nodes/", faults.failing_nodes, name="pool-failing-nodes"),
    path("jobs/<int:id>/activity/", parking.job_activity, name="job-activity"),
    path("booking-feed/", bookings.BookingFeedView.as_view(), name="booking-feed"),
    path("allocations/<int:id>/funding-codes/", money.FundingCodesView.as_view(), name="funding-codes"),
    path("currency/", money.CurrencyView.as_view(), name="currency"),
    path("search/", search.search, name="search"),
    path("preferences/", settings.PreferencesView.as_view(), name="preferences"),
    path("settings/", settings.SiteSettingsView.as_view(), name="settings"),
    *router.urls,
]
