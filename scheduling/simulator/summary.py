"""A replay's figures for the terminal."""

from collections.abc import Mapping

from rich import box
from rich.table import Table
from rich.text import Text

from gpuportal.core.lib.durations import format_duration

from .figures import Result
from .figures.scorecard import Score, scorecard
from .futures import NOBODY_SAVES
from .workload import Workload

# Not every terminal or log takes more than ASCII.
PLAIN_SIGNS = str.maketrans({"≥": ">=", "≤": "<="})


def describe(workload: Workload) -> str:
    jobs = [job for job in workload.jobs if job.submit_s < workload.until_s]
    return (
        f"{_counted(len(jobs), 'job')} from {_counted(len({job.account for job in jobs}), 'project')} "
        f"on {_counted(workload.nodes * workload.gpus_per_node, 'GPU')} "
        f"for {format_duration(workload.until_s, most_units=2)}"
    )


def explain_futures(workload: Workload, results: Mapping[str, Result]) -> str:
    if NOBODY_SAVES not in results:
        return ""
    unknown = sum(not job.saves_is_known for job in workload.jobs if job.submit_s < workload.until_s)
    return (
        f"For {_counted(unknown, 'job')} it is unknown whether they checkpoint, so fairshare was replayed "
        "twice: as if none of those did, and as if all did."
    )


def figures_table(results: Mapping[str, Result]) -> Table:
    table = Table(box=box.SIMPLE_HEAD, show_edge=False, pad_edge=False, collapse_padding=True)
    table.add_column("Figure")
    for heading in ("Goal", *results):
        table.add_column(heading.replace(" ", "\n"), justify="right", no_wrap=True)
    for figure, scores in scorecard(results):
        table.add_row(
            figure.name, Text(figure.goal.translate(PLAIN_SIGNS), style="dim"), *map(_marked, scores)
        )
    table.caption = "* misses the goal"
    table.caption_justify = "right"
    return table


def _marked(score: Score) -> Text:
    if score.meets_goal is False:
        return Text(f"*{score.text}", style="red")
    return Text(score.text, style="green" if score.meets_goal else "")


def _counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
