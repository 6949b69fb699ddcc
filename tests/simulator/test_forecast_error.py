import subprocess
import sys
from pathlib import Path

from .workloads import write_workload

BENCHMARK = Path(__file__).parents[2] / "benchmarks" / "forecast_error.py"


def test_the_benchmark_finds_no_error_where_the_start_is_certain(tmp_path):
    output = subprocess.check_output([sys.executable, BENCHMARK, write_workload(tmp_path)], text=True)
    forecast_row, _ = [line.split() for line in output.splitlines() if line.startswith("all")]
    assert forecast_row == ["all", "1", "100%", "0s", "0s", "100%", "0%", "100%", "0%", "100%", "0%"]
