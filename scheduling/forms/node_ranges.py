"""Node names as people type them, such as `login, gpu[08-10,12]`."""

import re

from gpuportal.core.errors import Refused
from scheduling.backends.slurm.reading.fields import MOST_NODES, node_names

_SPAN = r"\d{1,10}(?:-\d{1,10}(?::[1-9]\d{0,9})?)?"
_BRACKET = re.compile(r"\[([^\[\]]*)\]")


def typed_node_names(text: str, *, field: str) -> set[str]:
    """At least one. Slurm's own lists are read leniently, but a slip of a person's must not drop a node."""
    names: set[str] = set()
    left = MOST_NODES
    for pattern in re.findall(r"(?:\[[^\[\]]*\]|[^\s,])+", text):
        found = node_names(pattern, most=left + 1) if _is_well_formed(pattern) else []
        if not found:
            raise Refused(
                f"{pattern[:60]} is not a name or a range. A range counts up, as gpu[01-16] does.",
                field=field,
            )
        if (left := left - len(found)) < 0:
            raise Refused(f"Name at most {MOST_NODES:,} nodes.", field=field)
        names.update(found)
    if not names:
        raise Refused("No node is named. To mean all of them, leave this out.", field=field)
    return names


def _is_well_formed(pattern: str) -> bool:
    spans = [span.strip() for ranges in _BRACKET.findall(pattern) for span in ranges.split(",")]
    has_stray_bracket = re.search(r"[\[\]()]", _BRACKET.sub("", pattern))
    return not has_stray_bracket and all(re.fullmatch(_SPAN, span) and _counts_up(span) for span in spans)


def _counts_up(span: str) -> bool:
    first, _, last = span.partition(":")[0].partition("-")
    return int(first) <= int(last or first)
