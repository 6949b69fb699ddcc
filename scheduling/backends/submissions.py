"""Jobs that people submit to an engine directly, and that wait there for the portal's word."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from typing import Protocol

from scheduling.jobs.waiting_for import WaitsFor

from .engine_limits import Limits
from .engine_side import EngineSide
from .stamps import Stamp


@dataclass(frozen=True)
class Submission:
    # What people call it in the engine, such as 1234 or 1234_7.
    id: str
    name: str
    unix_account: str
    # The project that it names, or empty for its owner's default.
    account: str
    submitted_at: datetime
    gpus: int
    # 0 if it may be divided over nodes in any way.
    gpus_per_node: int = 0
    cpus_per_gpu: int = 0
    memory_mb_per_gpu: int = 0
    labels: frozenset[str] = frozenset()
    excluded_nodes: frozenset[str] = frozenset()
    # How long the engine lets one run last.
    time_limit_s: int | None = None
    # Free text, which may set the slice, the grace and spare.
    comment: str = ""
    # How the notice is given, in the backend's own words, and how long before the end it asked for that.
    signal: str = ""
    signal_lead_s: int | None = None
    requeueable: bool = True
    # Somebody is waiting for it at a terminal.
    is_interactive: bool = False
    is_running: bool = False
    # Whether the engine has requeued it.
    has_run: bool = False
    # Its owner submitted it on hold, or has been noted to hold it since.
    on_hold: bool = False
    command: str = ""
    working_directory: str = ""
    # Why the engine would not start it now even if the portal said so, such as a dependency.
    waits_for: WaitsFor | None = None
    # Why no portal could plan it, whoever owns it.
    problem: str = ""
    # The reason that the engine now shows for the portal's refusal of it.
    refusal: str = ""
    # The account that the engine bills it to, whether named or not, and what else its limits go by.
    billed_to: str = ""
    qos: str = ""
    licences: tuple[tuple[str, int], ...] = ()
    # The engine's reservation, if it can run only on nodes that are set aside there. The engine places it.
    reservation: str = ""
    # If its name says that the portal itself submitted it, for a run: that run's key.
    run_key: str = ""
    # Only if it names several of the engine's queues: all of them, the preferred first.
    queues: tuple[str, ...] = ()

    @property
    def stamp(self) -> Stamp:
        return Stamp.of(self.submitted_at, self.has_run, self.unix_account)


@dataclass(frozen=True)
class Recall:
    """The jobs that an engine has any record of, in any queue and any state."""

    # By id, with one for a whole array. A change that matters shows in the rest of the observation too.
    stamps: Mapping[str, Stamp] = field(repr=False)
    # Whether a job that it lacks has been forgotten, and not just cleared away after its end.
    is_complete: bool = True
    # When its controller started, if that was about the last look or later.
    restarted_at: datetime | None = None

    def stamp_of(self, submission_id: str) -> Stamp | None:
        return self.stamps.get(submission_id.partition("_")[0])


@dataclass(frozen=True)
class Intake:
    # Every job that has not left the engine's queue, running ones included.
    submissions: Sequence[Submission]
    # Those that the engine could start without asking the portal.
    unheld: Collection[str] = ()
    # An operator has given the scheduling back to the engine.
    handed_back: bool = False
    engine_side: EngineSide | None = None
    # Those that wait for nothing but the portal's word to be left to their reservations.
    for_reservations: Collection[str] = ()
    limits: Limits | None = None
    recall: Recall | None = None


class Gatekeeper(Protocol):
    """What a backend that reports an `Intake` can do as well. Every call can be repeated safely."""

    def hold(self, ids: Collection[str]) -> None:
        """Keep the engine from starting these by itself."""

    def let_go(self, ids: Collection[str]) -> None:
        """Let the engine start these by itself."""

    def show_refusals(self, reasons: Mapping[Submission, str]) -> None:
        """Show each reason where the engine lists the job. An empty one takes a refusal back."""

    def note_hold(self, submission_id: str, *, on_hold: bool) -> None:
        """Record in the engine that its owner holds it in the portal, so that a hand-back leaves it be."""

    def requeue(self, submission_id: str) -> None:
        """Put a job that has just ended back in the engine's queue, held."""

    def withdraw(self, ids: Collection[str]) -> None:
        """Take these out of the engine's queue for good."""
