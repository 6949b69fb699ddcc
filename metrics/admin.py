from django.contrib import admin

from gpuportal.core.web.admin_base import ReadOnlyAdmin

from .models import (
    AllocationActivity,
    DaySoFar,
    Exemption,
    Feed,
    Flag,
    NodeHour,
    NodeSample,
    NodeWatch,
    Readiness,
    RunActivity,
    RunningTotal,
    Subscription,
    Summing,
    WhatIf,
)


@admin.register(AllocationActivity)
class AllocationActivityAdmin(ReadOnlyAdmin):
    list_display = ["allocation", "sampled_gpu_seconds", "idle_gpu_seconds"]
    list_filter = ["allocation__pool"]
    also_joined = ["allocation__account", "allocation__pool"]
    search_fields = ["allocation__account__path"]


@admin.register(RunActivity)
class RunActivityAdmin(ReadOnlyAdmin):
    list_display = ["day", "run", "outside_run", "busy_gpu_seconds", "idle_gpu_seconds"]
    list_filter = ["day"]
    search_fields = ["run__job__owner__username", "outside_run__owner"]


@admin.register(NodeSample, NodeHour, NodeWatch)
class SampleAdmin(ReadOnlyAdmin):
    list_display = ["at", "node"]
    list_filter = ["at"]
    search_fields = ["node__name"]


@admin.register(Feed)
class FeedAdmin(ReadOnlyAdmin):
    list_display = ["cluster", "error"]
    list_filter = ["cluster__pool"]
    search_fields = ["cluster__name"]
    exclude = ["exporter_url"]


@admin.register(Flag)
class FlagAdmin(ReadOnlyAdmin):
    list_display = ["raised_at", "kind", "run", "outside_run", "unix_account", "idle_gpus", "cleared_at"]
    list_filter = ["kind", "raised_at"]
    search_fields = ["run__job__owner__username", "outside_run__owner", "unix_account"]


@admin.register(Exemption)
class ExemptionAdmin(ReadOnlyAdmin):
    list_display = ["asked_at", "job", "asked_by", "reason", "decided_by", "expires_at"]
    list_filter = ["asked_at"]
    search_fields = ["asked_by__username", "reason"]


@admin.register(WhatIf)
class WhatIfAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "request", "asked_by", "description", "progress"]
    list_filter = ["created_at"]
    search_fields = ["description", "asked_by__username"]


@admin.register(Readiness)
class ReadinessAdmin(ReadOnlyAdmin):
    list_display = ["cluster", "asked_at", "progress"]
    list_filter = ["asked_at"]
    search_fields = ["cluster__name"]


@admin.register(RunningTotal)
class RunningTotalAdmin(ReadOnlyAdmin):
    list_display = ["pool", "day"]
    unlisted = ["levels", "details"]
    list_filter = ["pool"]
    search_fields = ["pool__name"]


@admin.register(DaySoFar)
class DaySoFarAdmin(ReadOnlyAdmin):
    list_display = ["pool", "at"]
    unlisted = ["levels", "details"]
    list_filter = ["pool"]
    search_fields = ["pool__name"]


@admin.register(Summing)
class SummingAdmin(ReadOnlyAdmin):
    list_display = ["pool", "time_zone", "version"]
    list_filter = ["time_zone"]
    search_fields = ["pool__name"]


@admin.register(Subscription)
class SubscriptionAdmin(ReadOnlyAdmin):
    list_display = ["user", "account", "pool", "sent_until"]
    list_filter = ["pool"]
    search_fields = ["user__username", "account__path"]
