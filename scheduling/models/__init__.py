from .dispatching import Dispatcher, Estimate, Forecast, Heartbeat, Plan, Reservation
from .hardware import Cluster, Gpu, Node
from .history import Demand, NodeState
from .jobs import Job, Sweep
from .outside import OutsideRun
from .repairs import Maintenance, Pause, Replacement
from .runs import Holding, Run
from .settings import LongSlices, PoolSettings

__all__ = [
    "Cluster",
    "Demand",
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
    "NodeState",
    "OutsideRun",
    "Pause",
    "Plan",
    "PoolSettings",
    "Replacement",
    "Reservation",
    "Run",
    "Sweep",
]
