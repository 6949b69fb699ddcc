"""Turning the values that a sweep is to try into its jobs."""

import math
import re
import shlex
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product

from gpuportal.core.lib.credentials import credentials_in
from gpuportal.limits import SWEEP_JOBS

from .connection import Json
from .errors import Invalid

# All combinations of some lists, or else each job's own values.
Values = Mapping[str, Collection[object]] | Sequence[Mapping[str, object]]

LONGEST_NAME = 100


def variations_of(values: Values, terms: Json) -> list[Json]:
    """One for each job. It gets its values as variables, and in place of {NAME} in its command."""
    words = _words_of(terms["command"])
    return [
        _variation({name: str(value) for name, value in each.items()}, terms, words)
        for each in _combinations(values)
    ]


def _combinations(values: Values) -> Iterable[Mapping[str, object]]:
    if not isinstance(values, Mapping):
        _check_count(len(values))
        return values
    axes = [_axis(name, each) for name, each in values.items()]
    _check_count(math.prod(map(len, axes)) if axes else 0)
    return (dict(zip(values, each, strict=True)) for each in product(*axes))


def _check_count(count: int) -> None:
    if not 1 <= count <= SWEEP_JOBS:
        raise Invalid(f"That is {count:,} jobs, and a sweep has 1 to {SWEEP_JOBS:,}.")


def _axis(name: str, values: Collection[object]) -> Collection[object]:
    """Text would be taken letter by letter."""
    if isinstance(values, str) or not isinstance(values, Collection):
        raise Invalid(f"Give the values of {name} as a list, such as [{values!r}].")
    return values


def _words_of(command: str) -> list[str]:
    """Empty if it is a line for sh, and not only words in quotes."""
    with suppress(ValueError):
        if shlex.join(words := shlex.split(command)) == command:
            return words
    return []


def _variation(values: dict[str, str], terms: Json, words: list[str]) -> Json:
    def filled(text: str) -> str:
        return re.sub(r"(?<!\$)\{(\w+)\}", lambda found: values.get(found[1], found[0]), text)

    # Everyone sees a job's name.
    shown = (f"{name}={value}" for name, value in values.items() if not any(credentials_in({name: value})))
    name = " ".join([terms.get("name", ""), *shown])
    command = shlex.join(map(filled, words)) if words else filled(terms["command"])
    variation = {"name": name.strip()[:LONGEST_NAME], "environment": values}
    return variation if command == terms["command"] else variation | {"command": command}
