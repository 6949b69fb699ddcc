"""Finds secret values in a log, even after the values themselves have been replaced or erased.

A mask is a value's first few characters, its length and its hash. A log is searched for those characters,
and whatever begins with them is hashed.
"""

import hashlib
from collections.abc import Iterable, Iterator, Sequence

SHOWN_INSTEAD = "[secret]"
ANCHOR_CHARACTERS = 3
# A value of several lines, such as a key file, is masked line by line. Its shorter lines are mere syntax.
SHORTEST_LINE = 8
# A longer value is masked in pieces, so that one read of a log always holds a whole piece.
LONGEST_PIECE = 1000

# As JSON holds it: [anchor, length, hash].
Mask = list


def masks_for(values: Iterable[str], earlier: Sequence[Mask] = ()) -> list[Mask]:
    new = (
        (piece[:ANCHOR_CHARACTERS], len(piece), _hash(piece)) for value in values for piece in _pieces(value)
    )
    return [list(mask) for mask in dict.fromkeys([*map(tuple, earlier), *new])]


def masked(text: str, masks: Sequence[Mask], *, before: str = "") -> str:
    """`before` is what precedes the text, in which a secret may have begun."""
    whole, shown_until = before + text, len(before)
    parts: list[str] = []
    for start, end in sorted(_spans(whole, masks)):
        if end > shown_until:
            is_new = start > shown_until or not parts
            parts += [whole[shown_until:start], SHOWN_INSTEAD] if is_new else []
            shown_until = end
    return "".join([*parts, whole[shown_until:]])


def undecided_tail(text: str, masks: Sequence[Mask]) -> str:
    """The end of the text that may be the start of a secret, and must wait for what follows."""
    line = text[max(text.rfind(character) for character in "\n\r\ufffd") + 1 :]
    cut = len(line)
    for anchor, length, _ in masks:
        if (found := line.find(anchor, max(0, len(line) - length + 1))) >= 0:
            cut = min(cut, found)
        cut = min(
            [cut, *(len(line) - size for size in range(1, len(anchor)) if line.endswith(anchor[:size]))]
        )
    # Nor may the cut fall inside a secret that is there in full.
    return line[max([cut, *(end for start, end in _spans(line, masks) if start < cut < end)]) :]


def _pieces(value: str) -> Iterator[str]:
    lines = [line.strip() for line in value.strip().splitlines()]
    for line in lines:
        if len(lines) == 1 or len(line) >= SHORTEST_LINE:
            # The last piece overlaps the one before, or it could be too short to tell from ordinary text.
            starts = {*range(0, len(line) - LONGEST_PIECE, LONGEST_PIECE), max(0, len(line) - LONGEST_PIECE)}
            yield from (line[start : start + LONGEST_PIECE] for start in sorted(starts))


def _spans(text: str, masks: Sequence[Mask]) -> Iterator[tuple[int, int]]:
    for anchor, length, digest in masks:
        start = text.find(anchor)
        while start >= 0:
            if _hash(text[start : start + length]) == digest:
                yield start, start + length
            start = text.find(anchor, start + 1)


def _hash(text: str) -> str:
    return hashlib.sha256(text.encode()).hexdigest()[:32]
