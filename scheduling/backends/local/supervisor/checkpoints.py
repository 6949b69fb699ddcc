"""Tells whether a run saved anything."""

import os

MOST_FILES = 100_000


def changed_since(folder: str, moment: float) -> bool | None:
    """None if the folder is too large, too deep or closed to us. No link is followed."""
    files_seen = 0
    try:
        for _, _, files, descriptor in os.fwalk(folder):
            files_seen += 1 + len(files)
            if files_seen > MOST_FILES:
                return None
            # Unlike mtime, ctime is new even for a copy that keeps its original's dates.
            if any(os.lstat(name, dir_fd=descriptor).st_ctime >= moment for name in [".", *files]):
                return True
    except (OSError, RecursionError):
        return None
    return False
