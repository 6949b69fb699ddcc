"""A sweep's values, as a flag or a file writes them."""

import re
from collections.abc import Mapping, Sequence


def values_of(axes: Mapping[str, str | list[str]]) -> dict[str, Sequence[object]]:
    return {name: _values(written) for name, written in axes.items()}


def _values(written: str | list[str]) -> Sequence[object]:
    if isinstance(written, list):
        return written
    if bounds := re.fullmatch(r"([0-9]{1,9})\.\.([0-9]{1,9})", written):
        return range(int(bounds[1]), int(bounds[2]) + 1)
    return [value.strip() for value in written.split(",")]
