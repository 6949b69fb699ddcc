from .activity import AllocationActivity, RunActivity
from .flags import Exemption, Flag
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
    "RunActivity",
    "RunningTotal",
    "Subscription",
    "Summing",
    "WhatIf",
]
