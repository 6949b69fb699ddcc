from .audit import AppendOnly, AppendOnlyQuerySet, AuditEvent
from .beat import BeatTurn
from .keys import KeyFingerprint
from .messages import Delivery, Notification
from .people import PasswordTry, User
from .site import SiteSettings
from .tokens import KeyedCall, MachineToken, Token

__all__ = [
    "AppendOnly",
    "AppendOnlyQuerySet",
    "AuditEvent",
    "BeatTurn",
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
