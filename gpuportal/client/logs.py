"""Reading a job's log from run to run."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class LogChunk:
    """Text as it came, which may end inside a line. Each run after the first begins with an empty one."""

    run: int
    text: str
    # How much came before it, and is no longer kept.
    lost_bytes: int = 0


@dataclass
class LogReader:
    """Keeps its place, so it can be asked again after an error, or when there is more."""

    get: Callable[..., Any]
    job_id: int
    run: int
    rank: int
    offset: int = 0

    def read(self, *, through_run: int) -> Iterator[LogChunk]:
        while self.run <= through_run:
            chunk = self.get(f"jobs/{self.job_id}/log/", run=self.run, rank=self.rank, start=self.offset)
            if chunk["text"]:
                lost_bytes, self.offset = max(chunk["start"] - self.offset, 0), chunk["end"]
                yield LogChunk(self.run, chunk["text"], lost_bytes)
            elif self.run == through_run:
                return
            else:
                self.run, self.offset = self.run + 1, 0
                yield LogChunk(self.run, "")


def lines_of(chunks: Iterable[LogChunk]) -> Iterator[str]:
    """Without their line breaks. A run that was killed inside a line does not run into the next."""
    begun = ""
    for chunk in chunks:
        if begun and (chunk.lost_bytes or not chunk.text):
            yield begun
            begun = ""
        if chunk.lost_bytes:
            yield f"[{chunk.lost_bytes:,} bytes of the log are no longer kept]"
        *lines, begun = (begun + chunk.text).split("\n")
        yield from lines
    if begun:
        yield begun
