"""Turning the values that a sweep is to try into its jobs."""

import math
import re
import shlex
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import product

from gpuportal.core.lib.credentials import credentials_in
from gpuportal.limits import CALL_BYTES, SWEEP_JOBS, format_bytes

from .connection import Json
from .errors import Invalid

# All combinations of some lists, or else each job's own values.
Values = Mapping[str, Collection[object]] | Sequence[Mapping[str, object]]

LONGEST_NAME = 100
_PLACEHOLDER = re.compile(r"(?<!\$)\{(\w+)\}")


def variations_of(values: Values, terms: Json) -> list[Json]:
    """One for each job. It gets its values as variables, and in place of {NAME} in its command."""
    words = _words_of(terms["command"])
    uses, variations, size = Counter(_PLACEHOLDER.findall(terms["command"])), [], 0
    checked: set[str] = set()
    for combination in _combinations(values):
        texts = {name: str(value) for name, value in combination.items()}
        for name in texts.keys() - checked:
            _check_letter_case(name, uses.keys() - texts.keys(), terms["command"])
            checked.add(name)
        is_filled = any(name in uses for name in texts)
        # Counted before it is made, since a few short lists can ask for gigabytes.
        size += sum(len(name) + (1 + uses[name]) * len(text) for name, text in texts.items())
        if (size := size + is_filled * len(terms["command"])) > CALL_BYTES:
            raise Invalid(f"A sweep's values and commands are at most {format_bytes(CALL_BYTES)} in all.")
        variation = {"name": _name(texts, terms), "values": texts}
        variations.append(variation | {"command": _command(texts, terms, words)} if is_filled else variation)
    return variations


def _combinations(values: Values) -> Iterable[Mapping[str, object]]:
    if not isinstance(values, Mapping):
        _check_count(len(values))
        return values
    axes = [_axis(name, each) for name, each in values.items()]
    _check_count(math.prod(map(len, axes)) if axes else 0)
    return (dict(zip(values, each, strict=True)) for each in product(*axes))


def _check_letter_case(name: str, unfilled: Collection[str], command: str) -> None:
    """Every job would get `{lr}` as it stands, and might write to the same folder."""
    alike = [each for each in unfilled if each.casefold() == name.casefold()]
    if alike and name not in re.findall(r"\w+", command):
        raise Invalid(f"The command has {{{alike[0]}}}, but the sweep has {name}. Write both the same way.")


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


def _name(values: dict[str, str], terms: Json) -> str:
    # Everyone sees a job's name.
    shown = (f"{name}={value}" for name, value in values.items() if not any(credentials_in({name: value})))
    return " ".join([terms.get("name", ""), *shown]).strip()[:LONGEST_NAME]


def _command(values: dict[str, str], terms: Json, words: list[str]) -> str:
    def filled(text: str) -> str:
        return _PLACEHOLDER.sub(lambda found: values.get(found[1], found[0]), text)

    return shlex.join(map(filled, words)) if words else filled(terms["command"])
