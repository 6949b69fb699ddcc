"""What is known of sacct's columns, in every layout."""

import re
from collections.abc import Collection, Sequence

from gpuportal.core.lib.tables import InputError

COMMAND = (
    "SLURM_TIME_FORMAT=%s sacct --allusers --allocations --duplicates --parsable2 --starttime=now-90days "
    "--format=JobID,JobIDRaw,Cluster,User,Account,Partition,Submit,Start,End,Elapsed,Timelimit,NodeList,AllocTRES"
)
NEEDED = ("user", "start", "end", "alloctres")
IDS = ("jobid", "jobidraw")
TIMES = ("submit", "start", "end")
# sacct neither quotes nor escapes these, so they can hold separators and line breaks.
FREE_TEXT = frozenset(
    {
        *("jobname", "comment", "admincomment", "systemcomment", "extra", "submitline", "constraints"),
        *("workdir", "stdin", "stdout", "stderr", "container", "wckey", "licenses"),
    }
)
LONGEST_ROW = 4_000_000

# Its number, and its text with the line break.
Line = tuple[int, str]


def unreadable(file: str, cause: str, line: int | None = None) -> InputError:
    """For a fault that is mended by asking sacct again."""
    return InputError(file, f"{cause} This command prints a file that can be read: {COMMAND}", line)


def column_name(heading: str) -> str:
    return re.sub(r"[\s_-]+", "", heading.casefold())


def lacking(names: Collection[str]) -> list[str]:
    without_id = [] if any(name in names for name in IDS) else ["jobid"]
    return without_id + [name for name in NEEDED if name not in names]


def positions(names: Sequence[str], columns: Collection[str], file: str, line: int) -> dict[str, int]:
    """Where the columns are in a header. One that sacct was asked for twice has the same values."""
    if missing := lacking(names):
        raise unreadable(file, f"the header lacks {', '.join(missing)}.", line)
    return {column: names.index(column) for column in columns if column in names}


def is_cut_off(cell: str) -> bool:
    return cell.endswith("+")
