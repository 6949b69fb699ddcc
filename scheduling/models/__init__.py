from .dispatching import Dispatcher, Estimate, Forecast, Heartbeat, Plan, Reservation
from .hardware import Cluster, Gpu, Node
from .jobs import Holding, Job, Run
from .outside import OutsideRun
from .repairs import Maintenance, Pause, Replacement
from .settings import LongSlices, PoolSettings

__all__ = [
    "Cluster",
    "Dispatcher",
    "Estimate",
    "Forecast",
    "Gpu",
    "Heartbeat",
    "Holding",
    "Job",
    "LongSlices",
    "Maintenance",
    "Node",
    "OutsideRun",
    "Pause",
    "Plan",
    "PoolSettings",
    "Replacement",
    "Reservation",
    "Run",
]
