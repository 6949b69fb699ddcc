"""Turning the values that a sweep is to try into its jobs."""

import math
import re
import shlex
from collections.abc import Mapping, Sequence
from contextlib import suppress
from itertools import product

from gpuportal.cli.client import Json
from gpuportal.cli.errors import Failure
from gpuportal.core.lib.credentials import credentials_in
from gpuportal.limits import SWEEP_JOBS

LONGEST_NAME = 100


def variations_of(axes: Mapping[str, str | list[str]], terms: Json) -> list[Json]:
    """A job for each combination. It gets its values as variables, and in place of {NAME} in its command."""
    values = [_values(each) for each in axes.values()]
    if not 1 <= (count := math.prod(map(len, values))) <= SWEEP_JOBS:
        raise Failure(f"That is {count:,} jobs, and a sweep has 1 to {SWEEP_JOBS:,}.")
    combinations = product(*(map(str, each) for each in values))
    words = _words_of(terms["command"])
    return [_variation(dict(zip(axes, each, strict=True)), terms, words) for each in combinations]


def _values(written: str | list[str]) -> Sequence[object]:
    if isinstance(written, list):
        return written
    if bounds := re.fullmatch(r"([0-9]{1,9})\.\.([0-9]{1,9})", written):
        return range(int(bounds[1]), int(bounds[2]) + 1)
    return [value.strip() for value in written.split(",")]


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
