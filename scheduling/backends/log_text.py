"""Turns a piece of a log into text that begins and ends between characters."""

import codecs

from .protocol import LogChunk

LONGEST_CHARACTER_BYTES = 4


def as_chunk(output: bytes, *, offset: int, asked_start: int | None) -> LogChunk:
    if offset not in (0, asked_start):  # nobody chose this place, so it may be inside a character
        skipped = _continuation_bytes_leading(output)
        offset, output = offset + skipped, output[skipped:]

    decoder = codecs.getincrementaldecoder("utf-8")(errors="replace")
    text = decoder.decode(output)
    unfinished, _ = decoder.getstate()
    output = output.removesuffix(unfinished)
    return LogChunk(text, start=offset, end=offset + len(output), output=output)


def _continuation_bytes_leading(output: bytes) -> int:
    head = output[: LONGEST_CHARACTER_BYTES - 1]
    return len(head) - len(head.lstrip(bytes(range(0x80, 0xC0))))
