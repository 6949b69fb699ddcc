"""Reads a log as text, in chunks that begin and end between characters."""

import codecs
from pathlib import Path

from scheduling.backends.protocol import LogChunk

from .supervisor.logs import read_bytes

LONGEST_CHARACTER_BYTES = 4


def read_chunk(folder: Path, start: int | None, limit: int) -> LogChunk:
    offset, output = read_bytes(folder, start, limit)
    if offset not in (0, start):  # nobody chose this place, so it may be inside a character
        skipped = _continuation_bytes_leading(output)
        offset, output = offset + skipped, output[skipped:]

    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(output)
    unfinished, _ = decoder.getstate()
    return LogChunk(text, start=offset, end=offset + len(output) - len(unfinished))


def _continuation_bytes_leading(output: bytes) -> int:
    head = output[: LONGEST_CHARACTER_BYTES - 1]
    return len(head) - len(head.lstrip(bytes(range(0x80, 0xC0))))
