from .associations import AssociationWriter
from .bookings import BookedNodes, BookedRun
from .code_versions import CodeCheck, CodeContents, CodeVersion
from .dependencies import Dependency, Recheck
from .dispatching import Dispatcher, Estimate, Forecast, Heartbeat, Plan, Reservation
from .events import JobEvent
from .faults import GpuFault
from .hardware import Cluster, Gpu, Node
from .history import Demand, NodeState
from .job_files import JobFiles
from .jobs import Job, Sweep
from .offers import Offer
from .outside import OutsideJob, OutsideRun
from .pipelines import Pipeline, Step
from .pool_lists import PoolList
from .repairs import Maintenance, Pause, Replacement, Trouble
from .results import Result
from .runs import Holding, Run
from .secrets import Secret
from .settings import PoolSettings

__all__ = [
    "AssociationWriter",
    "BookedNodes",
    "BookedRun",
    "Cluster",
    "CodeCheck",
    "CodeContents",
    "CodeVersion",
    "Demand",
    "Dependency",
    "Dispatcher",
    "Estimate",
    "Forecast",
    "Gpu",
    "GpuFault",
    "Heartbeat",
    "Holding",
    "Job",
    "JobEvent",
    "JobFiles",
    "Maintenance",
    "Node",
    "NodeState",
    "Offer",
    "OutsideJob",
    "OutsideRun",
    "Pause",
    "Pipeline",
    "Plan",
    "PoolList",
    "PoolSettings",
    "Recheck",
    "Replacement",
    "Reservation",
    "Result",
    "Run",
    "Secret",
    "Step",
    "Sweep",
    "Trouble",
]
