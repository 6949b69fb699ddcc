"""The small languages in Slurm's fields, and the values that its two JSON schemas write differently.

Slurm 22 writes numbers and states plainly. Later releases write {"set", "infinite", "number"} and lists.
"""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from itertools import chain, islice
from typing import Any

MOST_NODES = 100_000
MOST_GPUS_A_NODE = 1024
MOST_BRACKETS = 8
LONGEST_HOST_NAME = 253
# A job's owner chooses its --begin, and datetime ends with the year 9999.
LATEST_S = 2**33
EPOCH = datetime.fromtimestamp(0, UTC)
_MB_PER_UNIT = {"K": 1 / 1024, "M": 1, "G": 1024, "T": 1024**2, "P": 1024**3}
# gpu, gpu:2, gpu:a100:2, gres:gpu:2, gres/gpu:a100=2, and gpu:a100:2(IDX:0-1)
_GPUS = re.compile(r"(?:gres[:/])?gpu(?::(?P<type>[^:=(]+?))??(?:[:=](?P<count>\d{1,9}))?(?:\(.*\))?")
# Parts of a GPU: shard:2(IDX:1), and in later releases shard:2(0/4,2/4), with a fraction for each GPU.
_PARTS = re.compile(r"(?:shard|mps)\b[^(]*\((.*)\)")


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
    return datetime.fromtimestamp(min(number(value), LATEST_S), UTC) if number(value) else None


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
    """From one node's entry of `gres_detail`. Slurm gives nobody the whole of a GPU while a part is taken."""
    held = " ".join(part for part in _split(field) if _GPUS.fullmatch(part) or _PARTS.fullmatch(part))
    in_part = [index for index, taken in enumerate(re.findall(r"[(,](\d+)/\d+", held)) if int(taken)]
    return numbers(",".join(re.findall(r"IDX:([\d,-]+)", held)), most=MOST_GPUS_A_NODE) + in_part


def resource(field: str, name: str) -> int:
    """From a total such as "cpu=6,mem=4G". Memory is in MB."""
    match = re.search(rf"(?:^|,){name}=(\d{{1,9}}(?:\.\d+)?)(?!\d)([KMGTP]?)", field)
    return int(float(match[1]) * _MB_PER_UNIT.get(match[2], 1)) if match else 0


def numbers(ranges: str, *, most: int = MOST_NODES) -> list[int]:
    """The first `most` of "0-3,8,10-20:2"."""
    return list(islice(chain.from_iterable(span for span, _ in _spans(ranges)), most))


def node_names(hostlist: str, *, most: int = MOST_NODES) -> list[str]:
    """The first `most` of "login,gpu[08-10,12]", in that order. What cannot be a host's name is left out."""
    return list(islice(chain.from_iterable(map(_names_in, _split(hostlist))), most))


def _names_in(pattern: str) -> Iterator[str]:
    pieces = re.split(r"\[([^\]]*)\]", pattern)
    texts, brackets = pieces[::2], [_spans(ranges) for ranges in pieces[1::2]]
    if all(brackets) and len(brackets) <= MOST_BRACKETS and sum(map(len, texts)) <= LONGEST_HOST_NAME:
        yield from _spellings(texts, brackets)


def _spellings(texts: list[str], brackets: list[list[tuple[range, int]]]) -> Iterator[str]:
    """One at a time, since a few brackets can stand for billions of names."""
    if not brackets:
        yield texts[0]
        return
    for span, digits in brackets[0]:
        for value in span:
            yield from (f"{texts[0]}{value:0{digits}}{rest}" for rest in _spellings(texts[1:], brackets[1:]))


def _spans(ranges: str) -> list[tuple[range, int]]:
    """Those that are not empty, each with the number of digits that it is padded to."""
    spans = (
        (range(int(first), int(last or first) + 1, int(step or 1) or 1), len(first))
        for first, last, step in re.findall(r"(\d{1,10})(?:-(\d{1,10})(?::(\d{1,10}))?)?", ranges)
    )
    return [(span, digits) for span, digits in spans if span]


def _split(field: str) -> list[str]:
    """At the commas that are outside brackets."""
    return re.findall(r"(?:[^,(\[]|\([^()]*\)|\[[^\[\]]*\])+", field)
