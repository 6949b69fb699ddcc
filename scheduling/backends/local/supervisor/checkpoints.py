"""Tells whether a run saved anything."""

import os
import time

MOST_FILES = 100_000
# Looking at a live run's folder takes at most a hundredth of the time.
REST_PER_LOOK = 100


class SaveWatch:
    """For a live run. It may be asked often, and stops looking once it has seen a save."""

    def __init__(self, folder: str) -> None:
        self._folder = folder
        self._saved: bool | None = None
        self._next_look = 0.0

    def has_saved(self, *, since: float) -> bool | None:
        now = time.monotonic()
        if not self._saved and now >= self._next_look:
            self._saved = changed_since(self._folder, since)
            self._next_look = now + (time.monotonic() - now) * REST_PER_LOOK
        return self._saved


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
