from .activity import Activity, RunActivity
from .samples import NodeHour, NodeSample
from .what_ifs import WhatIf

__all__ = ["Activity", "NodeHour", "NodeSample", "RunActivity", "WhatIf"]
