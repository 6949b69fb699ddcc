"""Words that reading a file and comparing it share."""

from collections.abc import Iterable
from difflib import get_close_matches


def suggestion(typed: str, known: Iterable[str]) -> str:
    close = get_close_matches(typed.casefold()[:200], list(known), n=1)
    return f" Did you mean {close[0]}?" if close else ""
