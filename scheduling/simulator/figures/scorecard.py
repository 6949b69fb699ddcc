"""The figures as people read them: a name, a meaning and a goal for each."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from gpuportal.core.lib.durations import format_duration

from . import Result


class Score(NamedTuple):
    text: str
    # None where there is no goal, or no case to judge by.
    meets_goal: bool | None


@dataclass(frozen=True, slots=True)
class Figure:
    # The field of `Figures`. Its ending gives the unit.
    key: str
    name: str
    meaning: str
    at_least: float | None = None
    at_most: float | None = None
    # If set, the goal holds only for a replay whose `everybody_saves` is this.
    if_everybody_saves: bool | None = None
    # Left out of a scorecard that has no case for it.
    is_optional: bool = False

    @property
    def goal(self) -> str:
        if self.at_least is not None:
            return f"≥ {self._written(self.at_least)}"
        if self.at_most is not None:
            return f"≤ {self._written(self.at_most)}" if self.at_most else "0"
        return ""

    def score(self, result: Result) -> Score:
        value = getattr(result.figures, self.key)
        if value is None:
            return Score("no cases", None)
        if self.if_everybody_saves not in (None, result.everybody_saves):
            return Score(self._written(value), None)
        if self.at_least is not None:
            return Score(self._written(value), value >= self.at_least)
        return Score(self._written(value), None if self.at_most is None else value <= self.at_most)

    def _written(self, value: float) -> str:
        if self.key.endswith("_pct"):
            return f"{value:g}%"
        if self.key.endswith("_s"):
            return format_duration(int(value), most_units=2)
        return f"{value:,}"


FIGURES = (
    Figure(
        "broken_rules",
        "Broken rules",
        "Times that a node was overbooked, a gang split, a slice, protection or promise broken, "
        "work miscounted, or a run preempted for nobody.",
        at_most=0,
    ),
    Figure(
        "bookings_kept_pct",
        "Bookings kept",
        "Those in which no run was preempted, and no job waited for over a grace while it had room.",
        at_least=100,
        is_optional=True,
    ),
    Figure(
        "occupancy_pct",
        "Occupancy",
        "GPU time that jobs held, out of all that they could have filled. Judged if every job saves.",
        at_least=99,
        if_everybody_saves=True,
    ),
    Figure(
        "goodput_pct",
        "Goodput",
        "GPU time whose work was kept, out of all that jobs could have filled. Judged if some never save.",
        at_least=98,
        if_everybody_saves=False,
    ),
    Figure(
        "overhead_pct",
        "Overhead",
        "The part of held time that preemption wasted, in grace and in reloading.",
        at_most=0.5,
    ),
    Figure(
        "thrown_away_pct",
        "Thrown away",
        "The part of held time whose work a preemption undid, because the job never saves.",
        at_most=0.1,
    ),
    Figure(
        "most_restarts",
        "Most restarts from nothing",
        "The most times that one job was sent back to its beginning.",
        at_most=1,
    ),
    Figure(
        "delivered_pct",
        "Owed hours delivered",
        "Over all projects, without work that was thrown away. "
        "Extra hours for one do not make up for another's loss.",
        at_least=99.9,
    ),
    Figure(
        "worst_account_pct",
        "Delivered to the worst account",
        "For the one project or parent that got the least of its due.",
        at_least=99,
    ),
    Figure(
        "delivered_daily_pct",
        "Delivered on the day",
        "Each day is settled alone. Jobs larger than their project's weight are left out.",
        at_least=98,
    ),
    Figure(
        "quick_wait_p90_s",
        "Quick job's wait, p90",
        "Nine in ten small tests started this soon. It counts one at a time for each person.",
        at_most=5,
    ),
    Figure(
        "within_share_wait_p99_s",
        "Wait within share, p99",
        "For a job that fits the share of its project and of every parent, on arrival or after preemption.",
        at_most=120,
    ),
    Figure(
        "large_wait_max_s",
        "Longest wait of a large job",
        "For 32 GPUs or more, if the job is within its share or is all that its account asks for.",
        at_most=3600,
    ),
    Figure(
        "long_large_waits_promised_pct",
        "Long waits with a promise",
        "How many of those large jobs were promised a start, when they waited over 5 minutes.",
        at_least=90,
    ),
    Figure("wait_p50_s", "Any wait, median", "From submission to first start, over all funded jobs."),
    Figure("wait_p90_s", "Any wait, p90", "The same for nine in ten, those beyond their share included."),
    Figure("preemptions", "Preemptions", "Runs that were told to yield."),
    Figure("jobs_done", "Jobs done", "Jobs that finished before the replay stopped."),
)


def scorecard(results: Mapping[str, Result]) -> list[tuple[Figure, list[Score]]]:
    """A row for each figure, with a score for each policy."""
    return [
        (figure, [figure.score(result) for result in results.values()])
        for figure in FIGURES
        if not figure.is_optional
        or any(getattr(each.figures, figure.key) is not None for each in results.values())
    ]
