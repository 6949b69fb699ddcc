"""The small languages in Slurm's fields, and the values that its two JSON schemas write differently.

Slurm 22 writes numbers and states plainly. Later releases write {"set", "infinite", "number"} and lists.
"""

import itertools
import re
from datetime import UTC, datetime
from typing import Any

MOST_NODES = 100_000
EPOCH = datetime.fromtimestamp(0, UTC)
_MB_PER_UNIT = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2, "P": 1024**3}
# gpu, gpu:2, gpu:a100:2, gres:gpu:2, gres/gpu:a100=2, and gpu:a100:2(IDX:0-1)
_GPUS = re.compile(r"(?:gres[:/])?gpu(?::(?P<type>[^:=(]+?))??(?:[:=](?P<count>\d{1,9}))?(?:\(.*\))?")


def number(value: Any) -> int:
    """0 for a number that is unset or infinite."""
    if isinstance(value, dict):
        return int(value["number"]) if value["set"] and not value["infinite"] else 0
    return int(value or 0)


def is_set(value: Any) -> bool:
    return value["set"] if isinstance(value, dict) else value is not None


def words(value: str | list[str] | None) -> list[str]:
    return value if isinstance(value, list) else [word for word in (value or "").split(",") if word]


def moment(value: Any) -> datetime | None:
    """None for 0, and for sacct's "Unknown"."""
    if isinstance(value, str) and not value.isdecimal():
        return None
    return datetime.fromtimestamp(number(value), UTC) if number(value) else None


def exit_code(value: Any) -> int:
    """As a shell reports it, from sacct's "7:0", a raw wait status, or an object."""
    if isinstance(value, str):
        code, signal = map(int, value.split(":"))
    elif isinstance(value, dict) and "return_code" in value:
        code, signal = number(value["return_code"]), number(value.get("signal", {}).get("id"))
    else:
        code, signal = number(value) >> 8 & 0xFF, number(value) & 0x7F
    return 128 + signal if signal else code


def gpus_by_type(field: str) -> list[tuple[str, int]]:
    """The GPUs in a list of resources. The type is empty where none is named."""
    matches = map(_GPUS.fullmatch, _split(field))
    return [(match["type"] or "", int(match["count"] or 1)) for match in matches if match]


def gpu_count(field: str) -> int:
    found = gpus_by_type(field)
    # A total gives the count once without a type, and may give it again for each type.
    return sum(count for kind, count in found if not kind) or sum(count for _, count in found)


def gpu_indices(field: str) -> list[int]:
    """From one node's entry of `gres_detail`."""
    parts = [part for part in _split(field) if _GPUS.fullmatch(part)]
    return [index for part in parts for ids in re.findall(r"IDX:([\d,-]+)", part) for index in numbers(ids)]


def resource(field: str, name: str) -> int:
    """From a total such as "cpu=6,mem=4G". Memory is in MB."""
    match = re.search(rf"(?:^|,){name}=(\d+(?:\.\d+)?)([KMGTP]?)", field)
    return int(float(match[1]) * _MB_PER_UNIT.get(match[2], 1)) if match else 0


def numbers(ranges: str, *, most: int = MOST_NODES) -> list[int]:
    """The first `most` of "0-3,8,10-20:2"."""
    spans = (
        range(int(first), int(last or first) + 1, int(step or 1) or 1)
        for first, last, step in re.findall(r"(\d{1,10})(?:-(\d{1,10})(?::(\d{1,10}))?)?", ranges)
    )
    return list(itertools.islice(itertools.chain.from_iterable(spans), most))


def node_names(hostlist: str) -> list[str]:
    """From "login,gpu[08-10,12]", in that order."""
    names = (
        "".join(pieces)
        for pattern in _split(hostlist)
        for pieces in itertools.product(*map(_spellings, re.split(r"(\[[^\]]*\])", pattern)))
    )
    return list(itertools.islice(names, MOST_NODES))


def _spellings(piece: str) -> list[str]:
    if not piece.startswith("["):
        return [piece]
    padded = (
        str(value).zfill(len(span.partition("-")[0]))
        for span in piece.strip("[]").split(",")
        for value in numbers(span)
    )
    return list(itertools.islice(padded, MOST_NODES))


def _split(field: str) -> list[str]:
    """At the commas that are outside brackets."""
    return re.findall(r"(?:[^,(\[]|\([^()]*\)|\[[^\[\]]*\])+", field)
