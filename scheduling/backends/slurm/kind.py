"""The Slurm backend's options, and what it can do."""

from scheduling.backends.kind import BackendKind, Fixed, Option, path_option

from .backend import DEFAULT_JOBS_DIR, SlurmBackend
from .fail_open import DEFAULT_SILENCE_MINUTES, FAIL_CLOSED, FAIL_OPEN
from .some_accounts import gate

KIND = BackendKind(
    name="slurm",
    label="Slurm",
    one_cluster="a Slurm partition",
    connect=lambda site, options: SlurmBackend(**options),
    options=[
        Option(
            "partition",
            required=True,
            pattern=r"\w[\w.-]*",
            refusal="That is not the name of one partition.",
            names_the_gpus=True,
            fixed=Fixed.AFTER_FIRST_RUN,
        ),
        path_option(
            "slurm_conf",
            label="Slurm's settings",
            help="On the portal's machine.",
            required=True,
            initial="/etc/slurm/slurm.conf",
            names_the_gpus=True,
        ),
        Option(
            "write_associations",
            label="Add new projects and members to Slurm",
            help="With sacctmgr, for all partitions of this Slurm. Nothing is ever deleted there.",
            is_yes_or_no=True,
        ),
        path_option("bin_dir", label="Folder of Slurm's commands", help="Unless it is /usr/bin."),
        Option(
            "jobs_dir",
            label="Folder for jobs' files",
            help="Shared by the nodes and the portal's machine. {user} stands for the owner's Unix account.",
            initial=DEFAULT_JOBS_DIR,
            pattern=r"~/[^\n]+|/[^\n]*\{user\}[^\n]*",
            refusal="Start with ~/, or give a full path with {user} in it, so that each owner has a "
            "folder of their own.",
        ),
        Option(
            "login_host",
            label="Login node",
            help="Where researchers ssh to, for the commands of a session. By default, the portal's machine.",
            pattern=r"[A-Za-z0-9][A-Za-z0-9_.-]*",
            refusal="That is not a machine's name.",
        ),
        gate.OPTION,
        Option(
            "when_silent",
            label="If the portal goes silent",
            help="Only while it is governed.",
            initial=FAIL_OPEN,
            choices=[
                (FAIL_OPEN, "Fail open: Slurm schedules by itself"),
                (FAIL_CLOSED, "Fail closed: GPU jobs stay held"),
            ],
            refusal=f"It is {FAIL_OPEN} or {FAIL_CLOSED}.",
        ),
        Option(
            "silence_minutes",
            label="Minutes of silence before it fails open",
            initial=str(DEFAULT_SILENCE_MINUTES),
            bounds=(1, 1440),
            refusal="Give from 1 to 1,440 minutes. To wait for ever, fail closed.",
        ),
    ],
    check_options=gate.with_tidy_accounts,
    has_sacct=True,
    place_of_saves=lambda options: (options.get("slurm_conf"), options.get("jobs_dir") or DEFAULT_JOBS_DIR),
    has_sessions=True,
    shell_tool="srun",
    submit_command="sbatch --partition={partition}",
    hand_back_command="gpuportal-slurm hand-back {partition}",
    take_back_command="gpuportal-slurm take-back {partition}",
)
