"""A piece of a log as a terminal would leave it: a progress bar is one line, however often it was redrawn."""

import re
from dataclasses import replace

from scheduling.backends.protocol import LogChunk

CURSOR_UP = "\x1b[A"
_ESCAPES = re.compile(r"\x1b\[[0-9;?]*[A-Za-z]")
_UP_AND_DOWN = re.compile(r"(?:\x1b\[A){1,8}\n{1,8}")


def as_displayed(chunk: LogChunk) -> LogChunk:
    """A return is left at either end if it bears on the piece before or after, for live.js to join them."""
    text, end = chunk.text, chunk.end
    # A bar below another is drawn by going down and up again. The two moves must be in one piece.
    while text.endswith(CURSOR_UP):
        text, end = text.removesuffix(CURSOR_UP), end - len(CURSOR_UP)
    lines = _ESCAPES.sub("", _UP_AND_DOWN.sub("\r", text)).split("\n")
    shown = [line.rstrip("\r").rpartition("\r")[2] for line in lines]
    if "\r" in lines[0].rstrip("\r"):
        shown[0] = f"\r{shown[0]}"
    if lines[-1].endswith("\r"):
        shown[-1] += "\r"
    return replace(chunk, text="\n".join(shown), end=end)
