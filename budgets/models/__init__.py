from .accounts import Account, Membership, Pool, ids_in
from .allocations import Allocation, FundedInterval, LedgerEntry, Outcome, Rate
from .days import FixedDays
from .groups import GroupRule
from .requests import Remark, Request
from .revisions import Revision

__all__ = [
    "Account",
    "Allocation",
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
    "ids_in",
]
