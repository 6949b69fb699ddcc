from .accounts import Account, Membership, Pool, ids_in
from .allocations import Allocation, FundedInterval, LedgerEntry, Outcome, Rate
from .booking_feeds import BookingFeed
from .bookings import Booking
from .days import FixedDays
from .deputies import Deputy
from .groups import GroupRule
from .requests import Remark, Request
from .revisions import Revision
from .standing_approvals import StandingApproval, StandingGrant
from .versions import VersionStep, merge_version_steps, raise_version, version_of

__all__ = [
    "Account",
    "Allocation",
    "Booking",
    "BookingFeed",
    "Deputy",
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
    "StandingApproval",
    "StandingGrant",
    "VersionStep",
    "ids_in",
    "merge_version_steps",
    "raise_version",
    "version_of",
]
