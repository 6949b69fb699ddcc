"""A rank's output, kept as a few segment files of which the oldest is dropped when the log is full.

Each segment is named after its offset in all that was ever written, so offsets stay true for a reader.
"""

import os
import stat
from collections import deque
from contextlib import ExitStack, suppress
from io import FileIO
from pathlib import Path
from typing import NamedTuple

from .files import make_folder

SEGMENTS = 8
GAP = b"\n[GPU Portal: output is missing here, because the disk was full.]\n"


class LogWriter:
    def __init__(self, folder: Path, limit_bytes: int) -> None:
        make_folder(folder, 0o755)
        self._folder = folder
        self._segment_bytes = max(1, limit_bytes // SEGMENTS)
        self._segments: deque[Path] = deque()
        self._file: FileIO | None = None
        self._offset = 0
        self._has_gap = False

    def write(self, output: bytes) -> None:
        try:
            self._append(GAP + output if self._has_gap else output)
            self._has_gap = False
        except OSError:
            self._has_gap = True  # it is better to lose output than to hold up the job

    def _append(self, output: bytes) -> None:
        while output:
            if self._file is None or self._file.tell() >= self._segment_bytes:
                self._file = self._next_segment()
            written = self._file.write(output[: self._segment_bytes - self._file.tell()])
            self._offset += written
            output = output[written:]

    def _next_segment(self) -> FileIO:
        if len(self._segments) == SEGMENTS:
            self._segments.popleft().unlink(missing_ok=True)
        path = self._folder / f"{self._offset:016}"
        file = FileIO(path, "x")
        self._segments.append(path)
        if self._file:
            self._file.close()
        return file


class _Segment(NamedTuple):
    start: int
    end: int
    descriptor: int


def read_bytes(folder: Path, start: int | None, limit: int) -> tuple[int, bytes]:
    """Up to `limit` bytes from `start` or from the oldest kept, or else the last ones; and their offset."""
    with ExitStack() as cleanup:
        segments = _open_segments(folder, cleanup)
        if not segments:
            return 0, b""
        oldest, end = segments[0].start, segments[-1].end
        start = min(max(oldest, end - limit if start is None else start), end)
        pieces = []
        for segment in segments:
            first, last = max(start, segment.start), min(start + limit, segment.end)
            if first < last:
                pieces.append(os.pread(segment.descriptor, last - first, first - segment.start))
        return start, b"".join(pieces)


def _open_segments(folder: Path, cleanup: ExitStack) -> list[_Segment]:
    """In shared mode a job can write here, so nothing but a plain file with one name is trusted."""

    def open_no_link(path: Path | str, dir_fd: int | None = None) -> int:
        descriptor = os.open(path, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=dir_fd)
        cleanup.callback(os.close, descriptor)
        return descriptor

    try:
        folder_descriptor = open_no_link(folder)
        names = sorted(entry.name for entry in os.scandir(folder_descriptor) if entry.name.isdecimal())
    except OSError:
        return []

    segments: list[_Segment] = []
    for name in names:
        with suppress(OSError):  # a link, or dropped just now
            descriptor = open_no_link(name, folder_descriptor)
            status = os.fstat(descriptor)
            if stat.S_ISREG(status.st_mode) and status.st_nlink == 1:
                if segments and segments[-1].end != int(name):
                    segments.clear()  # the writer overtook us, and a chunk must have no hole
                segments.append(_Segment(int(name), int(name) + status.st_size, descriptor))
    return segments
