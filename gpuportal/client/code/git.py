"""Asking git about a folder, without changing it."""

import os
import subprocess
from pathlib import Path

from gpuportal.client.errors import Invalid

TIMEOUT_S = 20
# Whatever the repository's settings say, it starts no program that watches the files.
_GIT = ("git", "--no-optional-locks", "-c", "core.fsmonitor=false")


def ask(folder: Path, *arguments: str) -> bytes | None:
    """None if git says no, or is not installed."""
    # A hook that submits a job has these set, for another folder.
    variables = {
        name: value for name, value in os.environ.items() if name not in ("GIT_DIR", "GIT_INDEX_FILE")
    }
    try:
        result = subprocess.run(
            [*_GIT, *arguments],
            cwd=folder,
            env=variables,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            timeout=TIMEOUT_S,
        )
    except FileNotFoundError:
        return None
    except subprocess.TimeoutExpired:
        raise Invalid(f"git took over {TIMEOUT_S} s in {folder}. Name its data in .gitignore.") from None
    return None if result.returncode else result.stdout


def line(folder: Path, *arguments: str) -> str:
    return os.fsdecode(ask(folder, *arguments) or b"").removesuffix("\n")


def paths(folder: Path, command: str, *arguments: str) -> list[str]:
    if (listed := ask(folder, command, "-z", *arguments)) is None:
        raise Invalid(f"`git {command}` fails in {folder}.")
    return os.fsdecode(listed).split("\0")[:-1]


def commit_of(folder: Path) -> str:
    """Empty before the first."""
    return line(folder, "rev-parse", "--verify", "--quiet", "HEAD")


def top_of(folder: Path) -> Path | None:
    """None too for a folder that its repository ignores, since git then knows nothing of it."""
    if not (top := line(folder, "rev-parse", "--show-toplevel")):
        return None
    return Path(top) if Path(top) == folder or ask(folder, "check-ignore", ".") is None else None
