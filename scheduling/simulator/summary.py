"""A replay's figures for the terminal."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from gpuportal.core.durations import format_duration

from .figures import Result
from .figures.scorecard import Score, scorecard
from .workload import Workload


def describe(workload: Workload) -> str:
    jobs = [job for job in workload.jobs if job.submit_s < workload.until_s]
    return (
        f"{_counted(len(jobs), 'job')} from {_counted(len({job.account for job in jobs}), 'project')} "
        f"on {_counted(workload.nodes * workload.gpus_per_node, 'GPU')} "
        f"for {format_duration(workload.until_s, most_units=2)}"
    )


def figures_table(results: Mapping[str, Result]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, caption="✓ meets the goal, ✗ misses it", caption_justify="right")
    table.add_column("Figure")
    for heading in ("Goal", *(f"{policy}  " for policy in results)):
        table.add_column(heading, justify="right", no_wrap=True)
    for figure, scores in scorecard(results):
        table.add_row(figure.name, Text(figure.goal, style="dim"), *map(_marked, scores))
    return table


def _marked(score: Score) -> Text:
    mark = {True: ("✓", "green"), False: ("✗", "red"), None: ("\N{NO-BREAK SPACE}", "")}[score.meets_goal]
    return Text.assemble(score.text, " ", mark)


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
