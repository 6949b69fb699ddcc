from .activity import AllocationActivity, RunActivity
from .flags import Exemption, Flag
from .readiness import Readiness
from .reports import DaySoFar, RunningTotal, Subscription, Summing
from .samples import NodeHour, NodeSample
from .watches import Feed, NodeWatch
from .what_ifs import WhatIf

__all__ = [
    "AllocationActivity",
    "DaySoFar",
    "Exemption",
    "Feed",
    "Flag",
    "NodeHour",
    "NodeSample",
    "NodeWatch",
    "Readiness",
    "RunActivity",
    "RunningTotal",
    "Subscription",
    "Summing",
    "WhatIf",
]
