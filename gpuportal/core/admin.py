from django.contrib import admin
from django.contrib.auth.models import Group

from .models import (
    AuditEvent,
    BeatTurn,
    Delivery,
    KeyedCall,
    KeyFingerprint,
    MachineToken,
    Notification,
    PasswordTry,
    SiteSettings,
    Token,
    User,
)
from .services import machine_tokens, people, tokens
from .web.admin_base import ReadOnlyAdmin, service_action

admin.site.site_header = admin.site.site_title = "GPU Portal admin"
admin.site.unregister(Group)  # roles come from the tree of accounts


@admin.register(User)
class UserAdmin(ReadOnlyAdmin):
    list_display = ["username", "full_name", "email", "unix_account", "is_trusted", "is_on_call", "is_active"]
    list_filter = ["is_active", "is_superuser", "is_on_call", "is_trusted"]
    search_fields = ["username", "full_name", "email", "unix_account"]
    exclude = ["password", "groups", "user_permissions"]
    actions = [
        service_action("Deactivate", people.change_person, "person", is_active=False),
        service_action("Activate", people.change_person, "person", is_active=True),
    ]


@admin.register(Token)
class TokenAdmin(ReadOnlyAdmin):
    list_display = ["name", "user", "read_only", "expires_at", "revoked_at"]
    list_filter = ["read_only", "expires_at"]
    search_fields = ["name", "user__username"]
    exclude = ["digest"]
    actions = [service_action("Revoke", tokens.revoke_token, "token")]


@admin.register(MachineToken)
class MachineTokenAdmin(ReadOnlyAdmin):
    list_display = ["name", "scope", "created_by", "created_at", "revoked_at"]
    list_filter = ["scope"]
    search_fields = ["name"]
    exclude = ["digest"]
    actions = [service_action("Revoke", machine_tokens.revoke_machine_token, "token")]


@admin.register(AuditEvent)
class AuditEventAdmin(ReadOnlyAdmin):
    list_display = ["at", "actor_name", "action", "subject_name"]
    list_filter = ["action", "at"]
    search_fields = ["actor_name", "subject_name"]


@admin.register(Notification)
class NotificationAdmin(ReadOnlyAdmin):
    list_display = ["created_at", "recipient", "kind", "text", "read_at"]
    list_filter = ["kind", "created_at"]
    search_fields = ["recipient__username", "text"]


@admin.register(Delivery)
class DeliveryAdmin(ReadOnlyAdmin):
    list_display = ["text", "recipient", "attempts", "sent_at", "due_at", "error"]
    list_filter = [("sent_at", admin.EmptyFieldListFilter), ("recipient", admin.EmptyFieldListFilter)]
    search_fields = ["recipient__username", "text", "error"]
    exclude = ["link"]  # it can be as good as a password


@admin.register(SiteSettings)
class SiteSettingsAdmin(ReadOnlyAdmin):
    list_display = ["__str__", "overdue_days"]
    list_filter = ["overdue_days"]
    search_fields = ["overdue_days"]
    exclude = ["webhook_url"]


@admin.register(KeyedCall)
class KeyedCallAdmin(ReadOnlyAdmin):
    list_display = ["made_at", "user", "key", "status"]
    list_filter = ["made_at"]
    search_fields = ["user__username", "key"]
    exclude = ["fingerprint", "answer"]


@admin.register(PasswordTry)
class PasswordTryAdmin(ReadOnlyAdmin):
    list_display = ["at", "address"]
    list_filter = ["at"]
    search_fields = ["address"]
    exclude = ["username_digest"]


@admin.register(BeatTurn)
class BeatTurnAdmin(ReadOnlyAdmin):
    list_display = ["task", "beat", "at"]
    list_filter = ["beat"]
    search_fields = ["task"]


@admin.register(KeyFingerprint)
class KeyFingerprintAdmin(ReadOnlyAdmin):
    list_filter = ["id"]
    search_fields = ["=id"]
    exclude = ["fingerprint"]
