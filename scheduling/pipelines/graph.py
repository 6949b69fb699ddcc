"""Where a pipeline's steps and arrows go in its drawing. Steps run from left to right."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean

from scheduling.dependencies.progress import Parent, Progress
from scheduling.dependencies.refs import Ref

from .summary import PipelineSummary

BOX_WIDTH, BOX_HEIGHT = 200, 68
COLUMN_GAP, ROW_GAP, MARGIN = 56, 16, 4
BAR_WIDTH = BOX_WIDTH - 24


@dataclass(frozen=True)
class Box:
    name: str
    progress: Progress
    # A parent that is not one of the pipeline's steps.
    is_outside: bool
    x: int
    y: int

    @property
    def bar(self) -> list[tuple[str, str, str]]:
        """For a sweep: each status, with where its part of the bar begins and how wide it is."""
        parts, done, scale = [], 0, BAR_WIDTH / self.progress.total
        for status, count in self.progress.in_order.items():
            parts.append((status, f"{done * scale:.1f}", f"{count * scale:.1f}"))
            done += count
        return parts


@dataclass(frozen=True)
class Arrow:
    # In SVG's notation.
    path: str
    parent: Parent


@dataclass(frozen=True)
class Graph:
    width: int
    height: int
    boxes: Sequence[Box]
    arrows: Sequence[Arrow]


def graph_of(summary: PipelineSummary) -> Graph:
    steps = {each.step.ref: each for each in summary.steps}
    named = {parent.dependency.parent: parent.progress for each in summary.steps for parent in each.parents}
    outside = {ref: progress for ref, progress in named.items() if ref not in steps}
    parents: dict[Ref, list[Ref]] = {ref: [] for ref in outside}
    parents |= {ref: [parent.dependency.parent for parent in each.parents] for ref, each in steps.items()}

    columns: dict[Ref, int] = {}
    for ref, its_parents in parents.items():
        columns[ref] = 1 + max((columns[parent] for parent in its_parents), default=-1)
    tops, height = _tops(parents, columns)

    def box(ref: Ref, name: str, progress: Progress) -> Box:
        return Box(name, progress, ref in outside, _left(columns[ref]), tops[columns[ref]][ref])

    return Graph(
        width=_left(max(columns.values())) + BOX_WIDTH + MARGIN,
        height=height + 2 * MARGIN,
        boxes=[
            *(box(ref, str(progress.subject), progress) for ref, progress in outside.items()),
            *(box(ref, each.step.name, each.progress) for ref, each in steps.items()),
        ],
        arrows=[
            Arrow(_path(parent.dependency.parent, ref, columns, tops), parent)
            for ref, each in steps.items()
            for parent in each.parents
        ],
    )


def _left(column: int) -> int:
    return MARGIN + column * (BOX_WIDTH + COLUMN_GAP)


def _tops(parents: Mapping[Ref, list[Ref]], columns: Mapping[Ref, int]) -> tuple[list[dict[Ref, int]], int]:
    """For each column, the top of each box and lane in it. Also the height of the tallest column.

    A *lane* is kept free for the arrows of a box further left, so that none passes behind a box.
    """
    reach = dict(columns)
    for child, its_parents in parents.items():
        for parent in its_parents:
            reach[parent] = max(reach[parent], columns[child] - 1)
    stacks: list[dict[Ref, int]] = []
    heights = []
    for column in range(max(columns.values()) + 1):
        here = [ref for ref in parents if columns[ref] <= column <= reach[ref]]
        sources = {ref: parents[ref] if columns[ref] == column else [ref] for ref in here}
        # Level with what leads to it, so that few arrows cross.
        levels = {ref: fmean([stacks[-1][each] for each in sources[ref]] or [0]) for ref in here}
        stack, bottom = {}, 0
        for ref in sorted(here, key=levels.__getitem__):
            stack[ref] = bottom
            bottom += ROW_GAP + (BOX_HEIGHT if columns[ref] == column else 0)
        stacks.append(stack)
        heights.append(bottom - ROW_GAP)
    tallest = max(heights)
    centred = [
        {ref: MARGIN + top + (tallest - height) // 2 for ref, top in stack.items()}
        for stack, height in zip(stacks, heights, strict=True)
    ]
    return centred, tallest


def _path(parent: Ref, child: Ref, columns: Mapping[Ref, int], tops: Sequence[Mapping[Ref, int]]) -> str:
    first, last = columns[parent], columns[child]
    y = tops[first][parent] + BOX_HEIGHT // 2
    parts = [f"M{_left(first) + BOX_WIDTH} {y}"]
    for column in range(first + 1, last + 1):
        x, next_y = (
            _left(column),
            tops[column][child] + BOX_HEIGHT // 2 if column == last else tops[column][parent],
        )
        middle = x - COLUMN_GAP // 2
        parts.append(
            f"C{middle} {y} {middle} {next_y} {x - 8} {next_y}H{x if column == last else x + BOX_WIDTH}"
        )
        y = next_y
    return "".join(parts)
