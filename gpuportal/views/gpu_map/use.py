"""What each GPU was doing at the moment, from its samples."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass
from itertools import groupby

from gpuportal.core import clock
from gpuportal.core.lib.durations import HOUR
from metrics.telemetry.readings import Reading, latest_readings, utilization_series
from scheduling.cpu_jobs.amounts import MB_PER_GB
from scheduling.gpu_map.moments import Moment

SPARKLINE_S = HOUR


@dataclass(frozen=True, slots=True)
class Use:
    reading: Reading | None = None
    # How old the reading was at the moment, if too old to say what the GPU did then.
    stale_for_s: int = 0
    series: Sequence[float | None] = ()

    @property
    def percent(self) -> int | None:
        """None is unknown."""
        return self.reading.utilization if self.reading and not self.stale_for_s else None

    @property
    def words(self) -> str:
        if self.percent is not None:
            return f"{self.percent}%"
        return "old" if self.stale_for_s else "?"

    @property
    def other_readings(self) -> list[str]:
        """Those that are known."""
        reading, known = self.reading, []
        if reading and reading.memory_used_mb is not None:
            total = f" of {reading.memory_total_mb / MB_PER_GB:.0f}" if reading.memory_total_mb else ""
            known.append(f"{reading.memory_used_mb / MB_PER_GB:.0f}{total} GB")
        if reading and reading.power_w is not None:
            known.append(f"{reading.power_w} W")
        if reading and reading.temperature_c is not None:
            known.append(f"{reading.temperature_c} °C")
        return known

    @property
    def sparkline(self) -> tuple[str, str]:
        """SVG paths in a box of 100 by 100: the line, and the area under it. Missing samples are gaps."""
        width, line, area = 100 / (len(self.series) or 1), "", ""
        for is_known, group in groupby(enumerate(self.series), lambda step: step[1] is not None):
            if is_known:
                steps = [((step + 0.5) * width, 100 - (percent or 0)) for step, percent in group]
                # Out to the edges of its steps, so that a lone sample is a dash and not nothing.
                left, right = steps[0][0] - width / 2, steps[-1][0] + width / 2
                points = [(left, steps[0][1]), *steps, (right, steps[-1][1])]
                stretch = "M" + " ".join(f"{x:.0f},{y:.0f}" for x, y in points)
                line += stretch
                area += f"{stretch}V100H{left:.0f}Z"
        return line, area


UNKNOWN = Use()


def uses_of(gpu_ids: Collection[int], moment: Moment, *, sparklines: bool) -> dict[int, Use]:
    """A GPU that has never been sampled is left out."""
    series = utilization_series(gpu_ids, until=moment.at, seconds=SPARKLINE_S) if sparklines else {}
    return {
        gpu_id: Use(
            reading,
            clock.seconds_between(reading.at, moment.at) if reading.is_stale(moment.at) else 0,
            series.get(gpu_id, ()),
        )
        for gpu_id, reading in latest_readings(gpu_ids, at=moment.at).items()
    }
