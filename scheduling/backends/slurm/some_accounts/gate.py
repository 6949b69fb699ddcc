"""The list of governed accounts, which job_submit.lua reads from the name of a reservation.

The hook can read reservations, they outlive a restart, and the portal may write them.
"""

import re
import time
from collections.abc import Collection

from scheduling.backends.kind import Option, Options
from scheduling.backends.slurm.commands import Commands
from scheduling.backends.slurm.reading.reservations import Reservations

OPTION = Option(
    "accounts",
    label="Govern only these accounts",
    help="Slurm's names, such as: chat, vision. Slurm schedules the others. Leave it empty for all.",
    # Without a colon, which parts the names in the reservation's.
    pattern=r"[,; ]*\w[\w.+@,; -]*",
    refusal="Give Slurm's names of the accounts, with commas between them.",
)


def with_tidy_accounts(options: Options) -> Options:
    return {**options, "accounts": ", ".join(account_names(options["accounts"]))}


def account_names(option: str) -> list[str]:
    """Slurm keeps accounts in lower case. No names stand for all accounts."""
    return sorted(set(re.findall(r"[^,; ]+", option.lower())))


def is_stale(reservations: Collection[str], partition: str, accounts: Collection[str]) -> bool:
    return _present(reservations, partition) != _wanted(partition, accounts)


def set_gate(commands: Commands, partition: str, accounts: Collection[str]) -> None:
    present, wanted = _present(Reservations.read(commands).names, partition), _wanted(partition, accounts)
    node = commands.text("sinfo", "--noheader", "--Node", f"--partition={partition}", "--format=%N").split()[
        0
    ]
    # It lies so far ahead that it reserves nothing.
    nothing = [
        "StartTime=now+3650days",
        "Duration=1",
        "Users=root",
        f"Nodes={node}",
        "Flags=OVERLAP,IGNORE_JOBS",
    ]
    # The new one comes first: with none, the hook would hold everyone's jobs.
    changes = [["create", "reservation", f"ReservationName={name}", *nothing] for name in wanted - present]
    changes += [["delete", f"ReservationName={name}"] for name in present - wanted]
    for change in changes:
        # The hook's copy of the reservations would miss a second change within one second.
        time.sleep(1 - time.time() % 1)
        commands.text("scontrol", *change)


def _prefix(partition: str) -> str:
    return f"gpuportal-only:{partition}:"


def _present(reservations: Collection[str], partition: str) -> set[str]:
    return {name for name in reservations if name.startswith(_prefix(partition))}


def _wanted(partition: str, accounts: Collection[str]) -> set[str]:
    return {_prefix(partition) + ":".join(accounts)} if accounts else set()
