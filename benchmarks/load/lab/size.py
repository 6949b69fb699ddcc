"""How large the lab is, and when it is."""

from dataclasses import dataclass
from datetime import UTC, datetime, timedelta

# Every measurement begins at this moment, in the middle of a quarter, however long ago the lab was built.
NOW = datetime(2027, 2, 15, 14, 20, tzinfo=UTC)
PAST = timedelta(days=100)
GPUS_PER_NODE = 8
PEOPLE_PER_PROJECT = 5


@dataclass(frozen=True)
class Size:
    scale: int

    def __str__(self) -> str:
        return f"{self.scale}×"

    @property
    def people(self) -> int:
        return 150 * self.scale

    @property
    def gpus(self) -> int:
        return 2000 * self.scale

    @property
    def past_runs(self) -> int:
        return 100_000 * self.scale

    @property
    def waiting_jobs(self) -> int:
        return 1000 * self.scale

    @property
    def nodes(self) -> int:
        return self.gpus // GPUS_PER_NODE

    @property
    def projects(self) -> int:
        return self.people // PEOPLE_PER_PROJECT

    @property
    def programs(self) -> int:
        """A larger lab has both more programs and larger ones."""
        return round(5 * self.scale**0.5)
