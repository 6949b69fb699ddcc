"""What a backend declares about itself. The rest of the portal asks this, and never which backend it is."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto
from pathlib import Path
from typing import Any

from .protocol import Backend

Options = Mapping[str, Any]


class Fixed(Enum):
    """From when an option can no longer be changed, because stored nodes or runs refer to it."""

    NEVER = auto()
    ALWAYS = auto()
    AFTER_FIRST_RUN = auto()


@dataclass(frozen=True)
class Option:
    """One field of the form for a cluster, and one key of the API's `options`."""

    name: str
    label: str | None = None
    help: str = ""
    required: bool = False
    initial: str | None = None
    # Text must match the pattern. An option with bounds is a whole number.
    pattern: str = ".*"
    bounds: tuple[int, int] | None = None
    # The only values that it can have, each with its label.
    choices: Sequence[tuple[str, str]] = ()
    # What is said of a value that does not fit.
    refusal: str = ""
    is_long: bool = False
    is_yes_or_no: bool = False
    # It may hold credentials, so it stays out of the audit trail.
    is_private: bool = False
    # Two clusters that agree in all such options are the same GPUs.
    names_the_gpus: bool = False
    fixed: Fixed = Fixed.NEVER


def path_option(name: str, **more: Any) -> Option:
    return Option(name, pattern=r"/[^\n:]*", refusal="Give the full path, starting with /.", **more)


class BadOption(ValueError):
    def __init__(self, name: str, message: str) -> None:
        super().__init__(message)
        self.name = name


@dataclass(frozen=True)
class Site:
    """What the portal gives a backend besides its cluster's options."""

    # A folder of the backend's own, shared by all of its clusters.
    state_dir: Path
    # Marks what this cluster starts, since other portals and clusters may use the same engine.
    cluster_key: str
    is_isolated: bool


@dataclass(frozen=True, kw_only=True)
class BackendKind:
    name: str
    label: str
    # Completes "Add …".
    one_cluster: str
    connect: Callable[[Site, Options], Backend]
    options: Sequence[Option] = ()
    # For what no single option can say. It raises BadOption, or returns the options to store.
    check_options: Callable[[Options], Options] = dict

    # Its jobs are processes on the portal's own machine. So it can run the demo's jobs and a shell, its jobs
    # need trust unless the portal is isolated, and any other process on its GPUs is a stray one.
    is_on_portal_host: bool = False
    # It gives a run exactly the GPUs that the portal chose, and knows each by its UUID. Otherwise an engine
    # picks them, and only counts the unhealthy ones.
    portal_picks_gpus: bool = False
    # It holds a run to its CPUs and memory, and starts no other run that they leave no room for.
    enforces_resources: bool = True
    # Every job names a container image. Otherwise none does.
    runs_images: bool = False
    # It is a `SessionHost`, as entrances.py declares it.
    has_sessions: bool = False
    # The program on the owner's machine that opens a shell in a session, if there is one.
    shell_tool: str = ""
    # Such a shell is not told when its connection drops.
    shells_outlive_connections: bool = False
    # Its history can be read with `import_sacct`.
    has_sacct: bool = False
    # Where GPU samples name a Pod and not a GPU that the portal knows: that name for a run, less its rank.
    pod_of_run: Callable[[Options, str], str] | None = None
    # Two of its clusters for which this is equal have the same folder for a job. None if no two have.
    place_of_saves: Callable[[Options], object] | None = None
    # For an engine that holds people's own submissions until the portal releases them. These are commands,
    # with {option} for the cluster's options.
    submit_command: str = ""
    hand_back_command: str = ""
    take_back_command: str = ""
