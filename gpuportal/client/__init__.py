"""GPU Portal from Python. It uses the login that `gpuportal login` stored, and needs no Django.

from gpuportal.client import Portal

portal = Portal()
job = portal.submit("python train.py", gpus=8, time_limit="2d")
for line in job.logs(follow=True):
    print(line)
job.wait()
"""

from .bookings import Booking, BookingRequest, Refund
from .errors import (
    Conflict,
    Forbidden,
    Invalid,
    JobFailed,
    NotFound,
    NotSignedIn,
    PortalError,
    ServerFault,
    Stuck,
    TimedOut,
    Unanswered,
    Unreachable,
)
from .jobs import Job
from .logs import LogChunk
from .parents import Parent
from .pipelines import Pipeline, Step, StepOptions
from .portal import Portal
from .records import (
    Budget,
    Code,
    Money,
    MonthlyStatement,
    Outlook,
    Price,
    Quote,
    Run,
    RunCode,
    StatementLine,
    Wait,
    WayIn,
)
from .sweeps import Sweep, Trial
from .terms import JobOptions

__all__ = [
    "Booking",
    "BookingRequest",
    "Budget",
    "Code",
    "Conflict",
    "Forbidden",
    "Invalid",
    "Job",
    "JobFailed",
    "JobOptions",
    "LogChunk",
    "Money",
    "MonthlyStatement",
    "NotFound",
    "NotSignedIn",
    "Outlook",
    "Parent",
    "Pipeline",
    "Portal",
    "PortalError",
    "Price",
    "Quote",
    "Refund",
    "Run",
    "RunCode",
    "ServerFault",
    "StatementLine",
    "Step",
    "StepOptions",
    "Stuck",
    "Sweep",
    "TimedOut",
    "Trial",
    "Unanswered",
    "Unreachable",
    "Wait",
    "WayIn",
]
