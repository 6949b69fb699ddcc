from .accounts import Account, Membership, Pool, ids_in
from .allocations import Allocation, FundedInterval, LedgerEntry, Outcome, Rate
from .booking_feeds import BookingFeed
from .bookings import Booking
from .closed_months import ClosedMonth, StatementLine
from .days import FixedDays
from .deputies import Deputy
from .groups import GroupRule
from .prices import FundingCode, LabCurrency, Price
from .requests import Remark, Request
from .revisions import Revision
from .standing_approvals import StandingApproval, StandingGrant
from .versions import VersionStep, merge_version_steps, raise_version, version_of

__all__ = [
    "Account",
    "Allocation",
    "Booking",
    "BookingFeed",
    "ClosedMonth",
    "Deputy",
    "FixedDays",
    "FundedInterval",
    "FundingCode",
    "GroupRule",
    "LabCurrency",
    "LedgerEntry",
    "Membership",
    "Outcome",
    "Pool",
    "Price",
    "Rate",
    "Remark",
    "Request",
    "Revision",
    "StandingApproval",
    "StandingGrant",
    "StatementLine",
    "VersionStep",
    "ids_in",
    "merge_version_steps",
    "raise_version",
    "version_of",
]
