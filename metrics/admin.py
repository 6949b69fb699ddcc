from django.contrib import admin

from gpuportal.core.admin_base import ReadOnlyAdmin

from .models import Activity, NodeHour, NodeSample, RunActivity, WhatIf


@admin.register(Activity)
class ActivityAdmin(ReadOnlyAdmin):
    list_display = ["interval", "sampled_until", "sampled_gpu_seconds", "idle_gpu_seconds"]
    list_filter = ["sampled_until"]
    search_fields = ["interval__user__username", "interval__allocation__account__path"]


@admin.register(RunActivity)
class RunActivityAdmin(ReadOnlyAdmin):
    list_display = ["day", "run", "outside_run", "busy_gpu_seconds", "idle_gpu_seconds"]
    list_filter = ["day"]
    search_fields = ["run__job__owner__username", "outside_run__owner"]


@admin.register(NodeSample, NodeHour)
class SampleAdmin(ReadOnlyAdmin):
    list_display = ["at", "node"]
    list_filter = ["at"]
    search_fields = ["node__name"]


@admin.register(WhatIf)
class WhatIfAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "request", "asked_by", "description", "progress"]
    list_filter = ["created_at"]
    search_fields = ["description", "asked_by__username"]
