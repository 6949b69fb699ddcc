"""Checking the names of a new pipeline's steps, and putting each step after its parents."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from difflib import get_close_matches
from graphlib import CycleError, TopologicalSorter
from typing import Any

from gpuportal import limits
from gpuportal.core.errors import Refused
from scheduling.dependencies.declaring import FIELDS
from scheduling.dependencies.refs import Ref, names_in, pipeline_id_in

# It is never a job's number, and can be part of a variable's name.
_NAME = re.compile(rf"[A-Za-z][A-Za-z0-9_-]{{0,{limits.STEP_NAME_CHARACTERS - 1}}}")


@dataclass(frozen=True)
class OrderedStep:
    name: str
    # Its `after` and `after_any` here name only what is outside the pipeline.
    terms: Mapping[str, Any]
    # By field: the steps that it names.
    parents: Mapping[str, list[str]]


def in_order(steps: Mapping[str, Mapping[str, Any]]) -> list[OrderedStep]:
    if not 1 <= len(steps) <= limits.PIPELINE_STEPS:
        raise Refused(f"A pipeline has 1 to {limits.PIPELINE_STEPS} steps.", field="steps")
    named = {
        name: {field: names_in(terms.get(field, ())) for field in FIELDS} for name, terms in steps.items()
    }
    if (
        sum(len(names) for fields in named.values() for names in fields.values())
        > limits.PIPELINE_DEPENDENCIES
    ):
        most = limits.PIPELINE_DEPENDENCIES
        raise Refused(f"A pipeline's steps name at most {most:,} parents in all.", field="steps")
    spellings = _by_plain_spelling(list(steps))
    split = {name: _split(name, terms, named[name], spellings) for name, terms in steps.items()}
    graph = {
        name: [each for names in step.parents.values() for each in names] for name, step in split.items()
    }
    try:
        return [split[name] for name in TopologicalSorter(graph).static_order()]
    except CycleError as error:
        cycle = ", which waits for ".join(reversed(error.args[1])).replace(", which", "", 1)
        raise Refused(f"These steps form a cycle, so none could start: {cycle}.", field="steps") from None


def _plain(name: str) -> str:
    return name.lower().replace("-", "_")


def _by_plain_spelling(names: Sequence[str]) -> dict[str, str]:
    spellings: dict[str, str] = {}
    for name in names:
        if not _NAME.fullmatch(name):
            raise Refused(
                f"“{name[:60]}” is no name for a step. Begin with a letter, and use up to "
                f"{limits.STEP_NAME_CHARACTERS} letters, digits, - and _.",
                field="steps",
            )
        if (other := spellings.setdefault(_plain(name), name)) != name:
            raise Refused(f"The steps {other} and {name} need names that differ more.", field="steps")
    return spellings


def _split(
    name: str, terms: Mapping[str, Any], named: Mapping[str, list[str]], spellings: Mapping[str, str]
) -> OrderedStep:
    outside = {
        field: [each for each in names if _plain(each) not in spellings] for field, names in named.items()
    }
    for parent in (each for names in outside.values() for each in names if pipeline_id_in(each) is None):
        try:
            Ref.parse(parent)
        except ValueError:
            close = get_close_matches(parent[:60], list(spellings.values()), n=1)
            guess = "".join(f" Did you mean {each}?" for each in close)
            raise Refused(
                f"The step {name} waits for “{parent[:60]}”, and there is no such step.{guess}", field="steps"
            ) from None
    inside = {
        field: [spellings[_plain(each)] for each in names if _plain(each) in spellings]
        for field, names in named.items()
    }
    return OrderedStep(name, {**terms, **outside}, inside)
