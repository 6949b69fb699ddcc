from .audit import AppendOnly, AppendOnlyQuerySet, AuditEvent
from .messages import Delivery, Notification, SiteSettings
from .people import PasswordTry, User
from .tokens import KeyedCall, MachineToken, Token

__all__ = [
    "AppendOnly",
    "AppendOnlyQuerySet",
    "AuditEvent",
    "Delivery",
    "KeyedCall",
    "MachineToken",
    "Notification",
    "PasswordTry",
    "SiteSettings",
    "Token",
    "User",
]
