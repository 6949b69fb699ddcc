from django.contrib import admin

from gpuportal.core.web.admin_base import ReadOnlyAdmin, ReasonActionForm, service_action

from . import models
from .services import jobs
from .services.repairs import nodes


@admin.register(models.Job)
class JobAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "owner", "project", "pool", "gpus", "state", "submitted_at"]
    list_filter = ["state", "funded", "pool"]
    search_fields = ["=id", "name", "owner__username", "project__path"]
    # The job's own page shows its command to those who may see it.
    unlisted = ["encrypted_variables", "encrypted_log_masks", "encrypted_jupyter_token"]
    exclude = ["command", "engine_error", "sweep_values", *unlisted]
    actions = [
        service_action("Hold", jobs.hold_job, "job"),
        service_action("Release", jobs.release_job, "job"),
        service_action("Cancel", jobs.cancel_job, "job"),
    ]


@admin.register(models.Run)
class RunAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "cluster", "started_at", "ended_at", "funded", "outcome", "exit_code"]
    list_filter = ["outcome", "funded", "cluster"]
    search_fields = ["key", "job__name", "job__owner__username"]
    exclude = ["save_token", "engine_error", "awaited"]


@admin.register(models.BookedNodes)
class BookedNodesAdmin(ReadOnlyAdmin):
    list_display = ["booking", "missing"]
    list_filter = ["booking__pool"]
    search_fields = ["booking__project__path"]


@admin.register(models.BookedRun)
class BookedRunAdmin(ReadOnlyAdmin):
    list_display = ["run", "booking", "starts_at", "ends_at"]
    list_filter = ["booking__pool"]
    search_fields = ["run__key", "booking__project__path"]


@admin.register(models.CodeVersion)
class CodeVersionAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "owner", "commit", "is_snapshot", "stored_bytes", "sent_at"]
    list_filter = ["is_snapshot"]
    search_fields = ["owner__username", "commit"]
    exclude = unlisted = ["token", "digest"]


@admin.register(models.CodeContents)
class CodeContentsAdmin(ReadOnlyAdmin):
    list_display = ["__str__"]
    list_filter = ["version__is_snapshot"]
    search_fields = ["version__owner__username"]
    exclude = unlisted = ["encrypted_checksums", "encrypted_diff", "encrypted_snapshot"]


@admin.register(models.CodeCheck)
class CodeCheckAdmin(ReadOnlyAdmin):
    list_display = ["job", "run_key", "basis", "changed", "commit"]
    list_filter = ["changed", "basis"]
    search_fields = ["run_key", "commit"]


@admin.register(models.Holding)
class HoldingAdmin(ReadOnlyAdmin):
    list_display = ["run", "gpu", "released"]
    list_filter = ["released"]
    search_fields = ["run__key", "gpu__node__name", "gpu__uuid"]
    also_joined = ["gpu__node"]


@admin.register(models.Demand)
class DemandAdmin(ReadOnlyAdmin):
    list_display = ["job", "gpus", "starts_at", "ends_at"]
    list_filter = ["pool"]
    search_fields = ["job__name", "job__owner__username"]


@admin.register(models.NodeState)
class NodeStateAdmin(ReadOnlyAdmin):
    list_display = ["node", "starts_at", "ends_at", "installed_gpus", "out_of_service_gpus", "cause"]
    list_filter = ["cause"]
    search_fields = ["node__name", "reason"]


@admin.register(models.OutsideRun)
class OutsideRunAdmin(ReadOnlyAdmin):
    list_display = ["name", "cluster", "owner", "account", "gpus", "started_at", "ended_at"]
    list_filter = ["cluster"]
    search_fields = ["name", "owner", "account"]


@admin.register(models.OutsideJob)
class OutsideJobAdmin(ReadOnlyAdmin):
    list_display = ["key", "cluster", "owner", "account", "gpus", "reason"]
    list_filter = ["cluster"]
    search_fields = ["key", "owner", "account"]


@admin.register(models.Cluster)
class ClusterAdmin(ReadOnlyAdmin):
    list_display = ["name", "pool", "backend", "governed_since", "observed_at", "error"]
    list_filter = ["backend", "pool"]
    search_fields = ["name"]


@admin.register(models.Node)
class NodeAdmin(ReadOnlyAdmin):
    list_display = ["name", "cluster", "installed_gpus", "usable_gpus", "reachable", "drain_reason"]
    list_filter = ["cluster", "reachable", ("drained_at", admin.EmptyFieldListFilter)]
    search_fields = ["name", "drain_reason"]
    action_form = ReasonActionForm
    actions = [
        service_action("Drain", nodes.drain_node, "node", with_reason=True),
        service_action("Resume", nodes.resume_node, "node"),
    ]


@admin.register(models.Gpu)
class GpuAdmin(ReadOnlyAdmin):
    list_display = ["node", "index", "model", "uuid", "virtual", "healthy", "outside_holder"]
    list_filter = ["healthy", "virtual", "model"]
    search_fields = ["node__name", "uuid"]


@admin.register(models.GpuFault)
class GpuFaultAdmin(ReadOnlyAdmin):
    list_display = ["gpu", "at", "what", "remedy", "repaired_at"]
    list_filter = ["remedy", "awaits_repair"]
    search_fields = ["gpu__node__name", "what"]
    also_joined = ["gpu__node"]


@admin.register(models.Reservation)
class ReservationAdmin(ReadOnlyAdmin):
    list_display = ["job", "promised_at", "earmarked"]
    list_filter = ["earmarked"]
    search_fields = ["job__name", "job__owner__username"]


@admin.register(models.Offer)
class OfferAdmin(ReadOnlyAdmin):
    list_display = ["job", "cluster", "made_at", "is_probe", "is_withdrawn"]
    list_filter = ["cluster"]
    search_fields = ["key", "job__name", "job__owner__username"]
    exclude = ["save_token", "engine_error"]


@admin.register(models.JobEvent)
class JobEventAdmin(ReadOnlyAdmin):
    list_display = ["job", "at", "kind", "new_state", "actor"]
    list_filter = ["kind"]
    search_fields = ["=job__id", "job__name", "job__owner__username"]


@admin.register(models.PoolSettings, models.Dispatcher, models.Plan, models.Forecast, models.Estimate)
class PerPoolAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "pool"]
    list_filter = ["pool"]
    search_fields = ["pool__name"]


@admin.register(models.Heartbeat)
class HeartbeatAdmin(ReadOnlyAdmin):
    list_filter = ["at"]
    search_fields = ["at"]


@admin.register(models.Maintenance, models.Pause)
class RepairAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "pool", "reason"]
    list_filter = ["pool"]
    search_fields = ["reason"]


@admin.register(models.Replacement)
class ReplacementAdmin(ReadOnlyAdmin):
    list_display = ["job", "until"]
    list_filter = ["until"]
    search_fields = ["job__name"]


@admin.register(models.Trouble)
class TroubleAdmin(ReadOnlyAdmin):
    list_display = ["key", "since", "last_at", "text"]
    list_filter = ["last_at"]
    search_fields = ["key", "text"]


@admin.register(models.Sweep)
class SweepAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "owner"]
    list_filter = [("owner", admin.RelatedOnlyFieldListFilter)]
    search_fields = ["owner__username"]
    exclude = unlisted = ["encrypted_variables"]


@admin.register(models.Pipeline)
class PipelineAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "owner", "submitted_at"]
    list_filter = ["submitted_at"]
    search_fields = ["name", "owner__username"]


@admin.register(models.Step)
class StepAdmin(ReadOnlyAdmin):
    list_display = ["name", "pipeline", "job", "sweep"]
    list_filter = [("sweep", admin.EmptyFieldListFilter)]
    search_fields = ["name", "pipeline__name"]


@admin.register(models.Dependency)
class DependencyAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "takes_any_end", "is_waived"]
    list_filter = ["takes_any_end", "is_waived"]
    search_fields = ["job__name", "sweep__name"]


@admin.register(models.Recheck)
class RecheckAdmin(ReadOnlyAdmin):
    list_display = ["ref", "pool"]
    list_filter = ["pool"]
    search_fields = ["ref"]


@admin.register(models.PoolList)
class PoolListAdmin(ReadOnlyAdmin):
    list_display = ["ids"]
    list_filter = ["ids"]
    search_fields = ["ids"]


@admin.register(models.Result)
class ResultAdmin(ReadOnlyAdmin):
    list_display = ["job", "name", "value"]
    list_filter = ["job__pool"]
    search_fields = ["name", "job__name"]


@admin.register(models.AssociationWriter)
class AssociationWriterAdmin(ReadOnlyAdmin):
    list_display = ["slurm_conf", "tried_at", "error"]
    list_filter = ["tried_at"]
    search_fields = ["slurm_conf"]


@admin.register(models.Secret)
class SecretAdmin(ReadOnlyAdmin):
    list_display = ["name", "owner", "stored_at"]
    list_filter = ["stored_at"]
    search_fields = ["name", "owner__username"]
    exclude = ["encrypted_value", "size_bytes"]


@admin.register(models.JobFiles)
class JobFilesAdmin(ReadOnlyAdmin):
    list_display = ["job", "size_bytes", "ended_at", "deleted_at", "logs_removed_at", "problem"]
    list_filter = ["cluster", ("deleted_at", admin.EmptyFieldListFilter)]
    search_fields = ["=job__id", "job__owner__username"]
