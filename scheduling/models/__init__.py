from .dispatching import Dispatcher, Estimate, Forecast, Heartbeat, Plan, Reservation
from .hardware import Cluster, Gpu, Node
from .jobs import Holding, Job, Run
from .outside import OutsideRun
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
    "Node",
    "OutsideRun",
    "Plan",
    "PoolSettings",
    "Reservation",
    "Run",
]
