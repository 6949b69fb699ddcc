"""How a job or a whole sweep is named: `12`, or `sweep:3`."""

import re
from collections.abc import Collection, Iterable
from dataclasses import dataclass
from typing import Self

from django.db.models import Q

_WRITTEN = re.compile(r"(?:(?P<sweep>sweep:)|job:)?#?(?P<id>[0-9]{1,18})", re.IGNORECASE)
_PIPELINE = re.compile(r"pipeline:#?([0-9]{1,18})", re.IGNORECASE)


@dataclass(frozen=True, order=True)
class Ref:
    id: int
    is_sweep: bool = False

    def __str__(self) -> str:
        return f"sweep:{self.id}" if self.is_sweep else str(self.id)

    @classmethod
    def of(cls, job_id: int | None, sweep_id: int | None) -> Self:
        return cls(sweep_id, is_sweep=True) if sweep_id else cls(job_id or 0)

    @classmethod
    def parse(cls, text: str) -> Self:
        if not (found := _WRITTEN.fullmatch(text)):
            raise ValueError(
                f"“{text[:40]}” is not a job's number, such as 12, or a sweep's, such as sweep:3, "
                "or a pipeline's, such as pipeline:2."
            )
        return cls(int(found["id"]), is_sweep=bool(found["sweep"]))

    @property
    def job_id(self) -> int | None:
        return None if self.is_sweep else self.id

    @property
    def sweep_id(self) -> int | None:
        return self.id if self.is_sweep else None


def pipeline_id_in(text: str) -> int | None:
    """`pipeline:2` stands for all of that pipeline's steps."""
    return int(found[1]) if (found := _PIPELINE.fullmatch(text)) else None


def names_in(written: Iterable[str]) -> list[str]:
    """Each item may hold several, with commas between."""
    return list(dict.fromkeys(name.strip() for item in written for name in item.split(",") if name.strip()))


def job_ids(refs: Iterable[Ref]) -> list[int]:
    return [ref.id for ref in refs if not ref.is_sweep]


def sweep_ids(refs: Iterable[Ref]) -> list[int]:
    return [ref.id for ref in refs if ref.is_sweep]


def naming(refs: Collection[Ref], *, prefix: str = "") -> Q:
    """For a model with the fields `job` and `sweep`."""
    return Q((f"{prefix}job__in", job_ids(refs))) | Q((f"{prefix}sweep__in", sweep_ids(refs)))
