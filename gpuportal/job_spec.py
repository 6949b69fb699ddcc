"""All that a submitter can say about a job, declared once. Needs no Django.

The model's columns, the form, the API, the terminal's flags, the YAML keys and the job's page all come from
`FIELDS`. docs/internals/extending.md shows how to add one.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from gpuportal import limits


class Type(Enum):
    TEXT = auto()
    # Text of several lines.
    SCRIPT = auto()
    WHOLE_NUMBER = auto()
    NUMBER = auto()
    # Written with units, such as 1h30m, and stored in seconds.
    DURATION = auto()
    SWITCH = auto()
    CHOICE = auto()
    # A list of short texts.
    NAMES = auto()
    VARIABLES = auto()
    # The name of a cluster.
    CLUSTER = auto()


class Signal(str, Enum):
    __str__ = str.__str__  # as StrEnum, which the client's Python 3.10 lacks

    TERM = "SIGTERM"
    INT = "SIGINT"
    USR1 = "SIGUSR1"
    USR2 = "SIGUSR2"
    NONE = "none"


class Session(str, Enum):
    __str__ = str.__str__

    NONE = "none"
    SHELL = "shell"
    JUPYTER = "jupyter"


@dataclass(frozen=True)
class Flag:
    """A flag that is not simply the field's name with dashes."""

    # Such as "-g --gpus".
    spellings: str
    metavar: str = ""
    # For a switch: the value that this flag gives it.
    sets: bool | None = None
    # Where the field's own help would not do for the terminal.
    help: str = ""


@dataclass(frozen=True)
class Field:
    # As the API and a YAML file have it.
    name: str
    type: Type
    label: str
    help: str = ""
    # None where leaving it out has a meaning, or the pool decides.
    default: object = None
    # The least and the most, for a number. The most characters, for text or each of some names.
    bounds: tuple[int, int] | None = None
    longest: int | None = None
    pattern: str = ""
    choices: Mapping[str, str] | None = None
    # For a duration: whether a job can be without one.
    is_optional: bool = False
    # It is shown in a fixed-width font.
    is_code: bool = False
    # None for the usual flag. Empty if the terminal takes it another way.
    flags: Sequence[Flag] | None = None

    # `gpuportal shell` takes it too.
    is_for_shells: bool = False
    # It can be changed while the job is queued.
    is_changeable: bool = False
    # The jobs of a sweep can differ in it.
    varies: bool = False
    # It is only for those who may read the job's log.
    is_private: bool = False
    # It bears on where or when the job starts. So a quote asks for it, and the dispatcher reads it. The
    # planner gets it as it is if its own `Job` has a field of the same name.
    is_planned: bool = False

    @property
    def attribute(self) -> str:
        """Its name in Python: on the model, in a form, and for the services."""
        return f"{self.name}_s" if self.type is Type.DURATION else self.name


FIELDS = [
    Field("name", Type.TEXT, "Name", "Everyone sees it.", longest=100, is_for_shells=True, varies=True),
    # What it runs
    Field(
        "command",
        Type.SCRIPT,
        "Command",
        "Run by sh, with its GPUs in CUDA_VISIBLE_DEVICES.",
        longest=limits.COMMAND_CHARACTERS,
        flags=[],
        varies=True,
        is_private=True,
    ),
    Field(
        "session",
        Type.CHOICE,
        "Session",
        "A session holds GPUs on one node for you to work on. It needs no command.",
        default=Session.NONE.value,
        longest=20,
        choices={"none": "None: run the command", "shell": "A shell", "jupyter": "Jupyter"},
    ),
    Field(
        "built_in",
        Type.TEXT,
        "Built-in job",
        "In the demo, instead of a command: small real processes that save and resume.",
        longest=30,
        flags=[Flag("--built-in", "NAME")],
        is_private=True,
    ),
    Field(
        "image",
        Type.TEXT,
        "Image",
        "The container to run in. A job with an image runs on Kubernetes, and no other does.",
        longest=500,
        pattern=r"[A-Za-z0-9][\w./:@+-]*",
        is_code=True,
        flags=[Flag("--image", help="for Kubernetes; your directory and variables are then not carried")],
        is_for_shells=True,
        is_private=True,
        is_planned=True,
    ),
    Field(
        "working_directory",
        Type.TEXT,
        "Working directory",
        "A full path. If empty, the job gets a folder of its own.",
        longest=4096,
        is_code=True,
        flags=[Flag("-C --directory", "PATH", help="by default, the present one")],
        is_for_shells=True,
        is_private=True,
    ),
    Field(
        "environment",
        Type.VARIABLES,
        "Environment",
        "The values are never shown again.",
        flags=[],
        varies=True,
        is_private=True,
    ),
    Field(
        "secrets",
        Type.NAMES,
        "Secrets",
        "Secrets that you have stored. Each becomes a variable of its name.",
        flags=[Flag("--secret", "NAME")],
        is_code=True,
        is_for_shells=True,
        is_private=True,
    ),
    # Its size, and for how long it is protected
    Field(
        "gpus",
        Type.WHOLE_NUMBER,
        "GPUs",
        "With 0 it gets only CPUs and memory, free of charge.",
        default=1,
        bounds=(0, 1_000_000),
        flags=[Flag("-g --gpus")],
        is_for_shells=True,
        is_planned=True,
    ),
    Field(
        "cpus",
        Type.WHOLE_NUMBER,
        "CPUs",
        "For a job with 0 GPUs. If empty or 0, one.",
        default=0,
        bounds=(0, 4096),
        is_for_shells=True,
        is_planned=True,
    ),
    Field(
        "memory_gb",
        Type.NUMBER,
        "Memory, in GiB",
        "For a job with 0 GPUs. If empty or 0, 4 for each CPU, up to 5% of its node's.",
        default=0,
        bounds=(0, 65_536),
        is_for_shells=True,
        is_planned=True,
    ),
    Field(
        "time_limit",
        Type.DURATION,
        "Time limit",
        "It is stopped then. A short limit lets it fill gaps, and so start sooner.",
        is_optional=True,
        is_for_shells=True,
        is_changeable=True,
        is_planned=True,
    ),
    Field(
        "slice",
        Type.DURATION,
        "Slice",
        "After this long it can be preempted, so it may start sooner. Without one it runs uninterrupted.",
        is_optional=True,
        flags=[Flag("-s --slice")],
        is_for_shells=True,
        is_changeable=True,
        is_planned=True,
    ),
    Field(
        "funded",
        Type.SWITCH,
        "Funding",
        "A funded run is charged and protected. A spare run is free, and yields at any time.",
        default=True,
        flags=[Flag("--spare", sets=False, help="run free, and yield at any time")],
        is_for_shells=True,
        is_changeable=True,
        is_planned=True,
    ),
    # The form has the rest under "More options", in this order
    Field(
        "after",
        Type.NAMES,
        "After",
        "It starts once these have finished: a job such as 12, or all of sweep:3 or pipeline:2.",
        flags=[Flag("--after", "JOB")],
    ),
    Field(
        "after_any",
        Type.NAMES,
        "After any end of",
        "It starts once these have ended, even if they failed or were cancelled.",
        flags=[Flag("--after-any", "JOB")],
    ),
    Field(
        "priority",
        Type.WHOLE_NUMBER,
        "Priority",
        "Higher goes first, inside this project only.",
        default=0,
        bounds=(-1000, 1000),
        is_for_shells=True,
        is_changeable=True,
        is_planned=True,
    ),
    Field(
        "retries", Type.WHOLE_NUMBER, "Retries", "How often to run it again if it fails.", 0, bounds=(0, 100)
    ),
    Field(
        "grace",
        Type.DURATION,
        "Grace",
        "From the notice to SIGKILL: time to save.",
        is_for_shells=True,
        is_planned=True,
    ),
    Field(
        "notice_signal",
        Type.CHOICE,
        "Notice",
        "Choose the file alone under torchrun, which kills its workers 30 s after a SIGTERM.",
        default=Signal.TERM.value,
        longest=20,
        choices={
            signal.value: "The file alone" if signal is Signal.NONE else f"{signal} and the file"
            for signal in Signal
        },
        flags=[Flag("--notice", help="the signal; none leaves just the notice file")],
    ),
    Field(
        "resumable",
        Type.SWITCH,
        "Resumable",
        "When preempted, it returns to the queue and runs again.",
        default=True,
        flags=[
            Flag("--no-resume", sets=False, help="end if preempted"),
            Flag("--resumable", sets=True, help="it saves outside its checkpoint folder"),
        ],
        is_planned=True,
    ),
    Field(
        "record_code",
        Type.SWITCH,
        "Record its code",
        "Each run notes its commit, and says if the code has changed.",
        default=True,
        flags=[Flag("--no-record-code", sets=False, help="keep no commit, uncommitted changes or checksums")],
    ),
    Field(
        "cpus_per_gpu",
        Type.WHOLE_NUMBER,
        "CPUs per GPU",
        "If empty or 0, the node's own proportion.",
        default=0,
        bounds=(0, 1024),
        is_planned=True,
    ),
    Field(
        "memory_gb_per_gpu",
        Type.NUMBER,
        "Memory per GPU, in GiB",
        "If empty or 0, the node's own proportion.",
        default=0,
        bounds=(0, 16_384),
        is_planned=True,
    ),
    Field(
        "labels",
        Type.NAMES,
        "Node labels",
        "Only nodes that have all of these.",
        longest=253,
        flags=[Flag("--label", "LABEL")],
        is_planned=True,
    ),
    Field(
        "excluded_nodes",
        Type.NAMES,
        "Excluded nodes",
        "Never on these nodes.",
        longest=253,
        flags=[Flag("--exclude", "NODE")],
        is_planned=True,
    ),
    Field(
        "gpus_per_node",
        Type.WHOLE_NUMBER,
        "GPUs per node",
        "If empty or 0, it gets the fewest nodes.",
        default=0,
        bounds=(0, 1024),
        is_planned=True,
    ),
    Field(
        "cluster",
        Type.CLUSTER,
        "Cluster",
        "By default, any in the pool that suits it.",
        is_for_shells=True,
        is_planned=True,
    ),
]
BY_NAME = {field.name: field for field in FIELDS}


ONLY_WITH_GPUS = ("cpus_per_gpu", "memory_gb_per_gpu", "gpus_per_node")
ONLY_WITHOUT_GPUS = ("cpus", "memory_gb")
