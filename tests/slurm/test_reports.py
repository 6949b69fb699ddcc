"""What Slurm's own output adds to the results of a run's ranks. tests/vm/slurm has a real lack of memory."""

import pytest

from scheduling.backends.protocol import RunReport, RunState
from scheduling.backends.rank import RankResult
from scheduling.backends.slurm.reading.reports import with_results

FAILED = RunReport(RunState.EXITED, exit_code=1)
STEP_ENDED = "srun: launch/slurm: _step_signal: Terminating StepId=5.0"
OUT_OF_MEMORY = f"srun: error: n1: task 0: Out Of Memory\n{STEP_ENDED}"


@pytest.mark.parametrize(
    ("result", "slurm_said", "error"),
    [
        (RankResult(exit_code=137), OUT_OF_MEMORY, "It ran out of memory."),
        (None, OUT_OF_MEMORY, "It ran out of memory."),
        (RankResult(exit_code=0), OUT_OF_MEMORY, ""),
        (RankResult(exit_code=137), STEP_ENDED, ""),
        (None, f"Earlier.\n{STEP_ENDED}", STEP_ENDED),
    ],
)
def test_a_failure_is_put_down_to_memory_only_if_srun_says_so(result, slurm_said, error):
    assert with_results(FAILED, {"n1": result}, slurm_said).error == error
