from .dispatching import Dispatcher, Estimate, Forecast, Heartbeat, Plan, Reservation
from .hardware import Cluster, Gpu, Node
from .jobs import Holding, Job, Run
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
    "Plan",
    "PoolSettings",
    "Reservation",
    "Run",
]
