"""What Slurm calls each account of the tree.

Slurm's names are flat and in lower case, while paths nest and change. So each account is given a name once,
in `Account.engine_account`, and keeps it through renames and moves.
"""

from collections.abc import Container, Iterator
from itertools import count

from django.utils.text import slugify

ROOT = "root"
# slurmdbd tells accounts apart by their first 42 characters.
LONGEST_DERIVED = 36


def free_name(path: str, taken: Container[str]) -> str:
    """For vision/eval, the first that is free of eval, vision-eval, vision-eval-2 and so on."""
    return next(name for name in _candidates(path) if name != ROOT and name not in taken) if path else ROOT


def _candidates(path: str) -> Iterator[str]:
    parts = [".".join(filter(None, map(slugify, part.split(".")))) or "account" for part in path.split("/")]
    names = ["-".join(parts[-length:])[:LONGEST_DERIVED] for length in (1, 2)]
    yield from names
    yield from (f"{names[-1]}-{number}" for number in count(2))
