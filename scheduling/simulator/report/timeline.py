"""Who held each node when, on a grid whose size does not grow with the workload."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from math import ceil

from ..workload import SimulatedRun, Workload

MOST_ROWS = 200
MOST_COLUMNS = 720
# More colours than this cannot be told apart, so the remaining projects share one.
MOST_COLOURS = 18
FREE = -1


class Timeline:
    def __init__(self, workload: Workload) -> None:
        self._workload = workload
        self._nodes_per_row = ceil(workload.nodes / MOST_ROWS)
        self._column_s = ceil(workload.until_s / MOST_COLUMNS)
        projects = {job.account for job in workload.jobs}
        heaviest = sorted(projects, key=lambda project: (-workload.weights.get(project, 0), project))
        self._colours = {project: index for index, project in enumerate(heaviest[:MOST_COLOURS])}
        self._has_others = len(projects) > MOST_COLOURS

    def chart(self, runs_by_policy: Mapping[str, Iterable[SimulatedRun]]) -> dict[str, object]:
        return {
            "projects": list(self._colours),
            "has_others": self._has_others,
            "nodes": self._workload.nodes,
            "nodes_per_row": self._nodes_per_row,
            "column_s": self._column_s,
            "until_s": self._workload.until_s,
            "grids": {policy: self.grid(runs) for policy, runs in runs_by_policy.items()},
        }

    def grid(self, runs: Iterable[SimulatedRun]) -> list[list[int]]:
        """Each cell is FREE if most of its GPU time was, or else the colour of its main holder."""
        workload = self._workload
        held: defaultdict[tuple[int, int], Counter[int]] = defaultdict(Counter)
        for run in runs:
            colour = self._colours.get(run.job.account, len(self._colours))
            for column in range(run.start_s // self._column_s, ceil(run.end_s / self._column_s)):
                seconds = _overlap(run.start_s, run.end_s, column, self._column_s)
                for node, gpus in run.placement.items():
                    held[node // self._nodes_per_row, column][colour] += gpus * seconds

        rows, columns = ceil(workload.nodes / self._nodes_per_row), ceil(workload.until_s / self._column_s)
        grid = [[FREE] * columns for _ in range(rows)]
        for (row, column), by_colour in held.items():
            nodes = _overlap(0, workload.nodes, row, self._nodes_per_row)
            seconds = _overlap(0, workload.until_s, column, self._column_s)
            if 2 * by_colour.total() >= nodes * workload.gpus_per_node * seconds:
                [(grid[row][column], _)] = by_colour.most_common(1)
        return grid


def _overlap(start: int, end: int, cell: int, cell_size: int) -> int:
    return min(end, (cell + 1) * cell_size) - max(start, cell * cell_size)
