"""The files that a job sees, kept from one of its runs to the next."""

import os
from dataclasses import dataclass
from pathlib import Path

from .supervisor.files import make_folder
from .supervisor.order import UnixUser


@dataclass(frozen=True)
class JobFolder:
    """The folder itself stays the worker's, so a job can put no link where the worker writes or looks."""

    path: Path

    @property
    def checkpoints(self) -> Path:
        return self.path / "checkpoints"

    @property
    def work(self) -> Path:
        return self.path / "work"

    @property
    def done_files(self) -> Path:
        return self.path / "done"

    def notice_file(self, run_key: str) -> Path:
        return self.path / f"notice-{run_key}"

    def done_file(self, run_key: str) -> Path:
        return self.done_files / run_key

    def create_for(self, user: UnixUser) -> None:
        make_folder(self.path, 0o711)
        for folder in (self.checkpoints, self.work, self.done_files):
            folder.mkdir(0o700, exist_ok=True)
            if user.uid != os.geteuid():
                os.chown(folder, user.uid, user.gid, follow_symlinks=False)
