from .audit import AppendOnly, AppendOnlyQuerySet, AuditEvent
from .keys import KeyFingerprint
from .messages import Delivery, Notification
from .people import PasswordTry, User
from .site import SiteSettings
from .tokens import KeyedCall, MachineToken, Token

__all__ = [
    "AppendOnly",
    "AppendOnlyQuerySet",
    "AuditEvent",
    "Delivery",
    "KeyFingerprint",
    "KeyedCall",
    "MachineToken",
    "Notification",
    "PasswordTry",
    "SiteSettings",
    "Token",
    "User",
]
