from django.contrib import admin

from gpuportal.core.web.admin_base import ReadOnlyAdmin, ReasonActionForm, service_action

from . import models
from .services import accounts, allocations, decisions, moving, outcomes


@admin.register(models.Pool)
class PoolAdmin(ReadOnlyAdmin):
    list_display = ["name", "gpus", "settled_at"]
    list_filter = ["clusters__backend"]
    search_fields = ["name"]


@admin.register(models.Account)
class AccountAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "is_project", "archived_at"]
    list_filter = ["is_project", ("archived_at", admin.EmptyFieldListFilter)]
    search_fields = ["path", "name"]
    actions = [service_action("Archive", accounts.archive_account, "account")]


@admin.register(models.Membership)
class MembershipAdmin(ReadOnlyAdmin):
    list_display = ["user", "account", "role"]
    list_filter = ["role"]
    search_fields = ["user__username", "user__full_name", "account__path"]


@admin.register(models.Request)
class RequestAdmin(ReadOnlyAdmin):
    list_display = ["id", "path", "pool", "requester", "kind", "period", "gpu_seconds", "state"]
    list_filter = ["state", "kind", "pool"]
    search_fields = ["account__path", "requester__username", "purpose"]
    action_form = ReasonActionForm
    actions = [
        service_action("Approve as asked", decisions.approve_request, "request", with_reason=True),
        service_action("Ask for changes", decisions.ask_for_changes, "request", with_reason=True),
        service_action("Refuse", decisions.refuse_request, "request", with_reason=True),
    ]


@admin.register(models.Remark)
class RemarkAdmin(ReadOnlyAdmin):
    list_display = ["at", "request", "author", "step", "text"]
    list_filter = ["at"]
    search_fields = ["author__username", "step", "text"]


@admin.register(models.Allocation)
class AllocationAdmin(ReadOnlyAdmin):
    list_display = ["id", "account", "pool", "period", "granted", "charged", "state"]
    list_filter = ["pool", "ends_at"]
    search_fields = ["account__path"]
    action_form = ReasonActionForm
    actions = [
        service_action("End now", allocations.cut_allocation, "allocation", with_reason=True, weight=0),
        service_action("Hand back what is left", moving.hand_back, "allocation", with_reason=True),
    ]


@admin.register(models.Booking)
class BookingAdmin(ReadOnlyAdmin):
    list_display = ["id", "project", "pool", "gpus", "starts_at", "ends_at", "whole_nodes", "state"]
    list_filter = ["pool", "whole_nodes", "ends_at"]
    search_fields = ["project__path", "request__purpose"]


@admin.register(models.BookingFeed)
class BookingFeedAdmin(ReadOnlyAdmin):
    list_display = ["user", "created_at"]
    list_filter = ["created_at"]
    search_fields = ["user__username"]
    exclude = ["digest"]


@admin.register(models.Rate)
class RateAdmin(ReadOnlyAdmin):
    list_display = ["allocation", "kind", "weight", "starts_at", "ends_at", "note"]
    list_filter = ["kind"]
    search_fields = ["allocation__account__path", "note"]


@admin.register(models.FundedInterval)
class FundedIntervalAdmin(ReadOnlyAdmin):
    list_display = ["run_id", "booking", "allocation", "user", "gpus", "starts_at", "ends_at"]
    list_filter = [("ends_at", admin.EmptyFieldListFilter), "starts_at"]
    search_fields = ["allocation__account__path", "user__username"]


@admin.register(models.LedgerEntry)
class LedgerEntryAdmin(ReadOnlyAdmin):
    list_display = ["at", "allocation", "kind", "gpu_seconds", "actor", "run_id", "note"]
    list_filter = ["kind", "at"]
    search_fields = ["allocation__account__path", "note"]


@admin.register(models.Outcome)
class OutcomeAdmin(ReadOnlyAdmin):
    list_display = ["title", "kind", "allocation", "author", "created_at"]
    list_filter = ["kind"]
    search_fields = ["title", "allocation__account__path"]
    actions = [service_action("Remove", outcomes.remove_outcome, "outcome")]


@admin.register(models.LabCurrency)
class LabCurrencyAdmin(ReadOnlyAdmin):
    list_display = ["code"]
    list_filter = ["code"]
    search_fields = ["code"]


@admin.register(models.Price)
class PriceAdmin(ReadOnlyAdmin):
    list_display = ["pool", "first_day", "per_gpu_hour", "set_at"]
    list_filter = ["pool"]
    search_fields = ["pool__name"]


@admin.register(models.FundingCode)
class FundingCodeAdmin(ReadOnlyAdmin):
    list_display = ["code", "allocation", "first_day"]
    list_filter = ["allocation__pool"]
    search_fields = ["code", "allocation__account__path"]


@admin.register(models.ClosedMonth)
class ClosedMonthAdmin(ReadOnlyAdmin):
    list_display = ["month", "currency", "time_zone", "closed_at", "closed_by"]
    list_filter = ["currency"]
    search_fields = ["closed_by__username"]
    unlisted = ["account_names"]


@admin.register(models.StatementLine)
class StatementLineAdmin(ReadOnlyAdmin):
    list_display = ["closed_month", "used_in", "account_path", "pool_name", "funding_code", "amount"]
    list_filter = ["pool_name", "used_in"]
    search_fields = ["account_path", "funding_code"]
    unlisted = ["closed_month__account_names"]


@admin.register(models.VersionStep)
class VersionStepAdmin(ReadOnlyAdmin):
    list_display = ["pool", "by"]
    list_filter = ["pool"]
    search_fields = ["pool__name"]


@admin.register(models.Revision)
class RevisionAdmin(ReadOnlyAdmin):
    list_display = ["pool", "day"]
    list_filter = ["pool"]
    search_fields = ["pool__name"]


@admin.register(models.FixedDays)
class FixedDaysAdmin(ReadOnlyAdmin):
    list_display = ["until", "zone"]
    list_filter = ["zone"]
    search_fields = ["zone"]


@admin.register(models.GroupRule)
class GroupRuleAdmin(ReadOnlyAdmin):
    list_display = ["group", "role", "account"]
    list_filter = ["role"]
    search_fields = ["group", "account__path"]


@admin.register(models.StandingApproval)
class StandingApprovalAdmin(ReadOnlyAdmin):
    list_display = ["account", "pool", "gpu_seconds", "every", "starter_gpu_seconds", "set_by"]
    list_filter = ["pool"]
    search_fields = ["account__path"]


@admin.register(models.StandingGrant)
class StandingGrantAdmin(ReadOnlyAdmin):
    list_display = ["day", "parent", "allocation", "request", "gpu_seconds"]
    list_filter = ["day"]
    search_fields = ["allocation__account__path"]


@admin.register(models.Deputy)
class DeputyAdmin(ReadOnlyAdmin):
    list_display = ["user", "manager", "first_day", "last_day"]
    list_filter = ["last_day"]
    search_fields = ["user__username", "manager__username"]
