from .accounts import Account, Membership, Pool, ids_in
from .allocations import Allocation, FundedInterval, LedgerEntry, Outcome, Rate
from .bookings import Booking
from .days import FixedDays
from .groups import GroupRule
from .requests import Remark, Request
from .revisions import Revision
from .versions import VersionStep, merge_version_steps, raise_version, version_of

__all__ = [
    "Account",
    "Allocation",
    "Booking",
    "FixedDays",
    "FundedInterval",
    "GroupRule",
    "LedgerEntry",
    "Membership",
    "Outcome",
    "Pool",
    "Rate",
    "Remark",
    "Request",
    "Revision",
    "VersionStep",
    "ids_in",
    "merge_version_steps",
    "raise_version",
    "version_of",
]
