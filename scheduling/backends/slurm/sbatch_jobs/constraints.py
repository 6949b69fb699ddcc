"""Whether a node's features satisfy a job's --constraint."""

import re
from collections.abc import Collection, Iterator

DEEPEST = 20


class Unplannable(Exception):
    """The constraint relates nodes to each other, which the planner cannot follow."""


def plain_features(constraint: str) -> list[str] | None:
    """The features of a constraint that only asks for all of them."""
    return None if re.search(r"[|()\[\]*]", constraint) else re.findall(r"[^&,]+", constraint)


def satisfies(features: Collection[str], constraint: str) -> bool:
    if re.search(r"[\[\]*]", constraint) or constraint.count("(") > DEEPEST:
        raise Unplannable("The portal cannot plan a --constraint with counts or square brackets.")
    return _evaluate(iter(re.findall(r"[()&,|]|[^()&,|]+", constraint)), features)


def _evaluate(tokens: Iterator[str], features: Collection[str]) -> bool:
    """From left to right, as Slurm does: & does not bind more tightly than |."""
    result, operator = True, "&"
    for token in tokens:
        if token == ")":
            break
        if token in ("&", ",", "|"):
            operator = token
            continue
        value = _evaluate(tokens, features) if token == "(" else token in features
        result = result or value if operator == "|" else result and value
    return result
