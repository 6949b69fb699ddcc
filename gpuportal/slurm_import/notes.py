"""What an import leaves out, and why. Names with the same reason share a line."""

from collections import defaultdict

MOST_NAMES = 20


class Notes:
    def __init__(self) -> None:
        self._names: dict[str, dict[str, None]] = defaultdict(dict)

    def add(self, reason: str, name: str) -> None:
        self._names[reason][name] = None

    def lines(self) -> list[str]:
        return [f"{reason}: {_listed(list(names))}." for reason, names in self._names.items()]


def _listed(names: list[str]) -> str:
    more = f" and {len(names) - MOST_NAMES:,} more" if len(names) > MOST_NAMES else ""
    return ", ".join(names[:MOST_NAMES]) + more
