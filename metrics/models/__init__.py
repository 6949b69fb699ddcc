from .activity import Activity, RunActivity
from .what_ifs import WhatIf

__all__ = ["Activity", "RunActivity", "WhatIf"]
