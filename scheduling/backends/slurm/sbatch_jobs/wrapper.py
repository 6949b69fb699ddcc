"""The portal's side of deploy/slurm/batch_wrapper.sh, which the hook puts around an sbatch job's script."""

import signal
from dataclasses import replace

from scheduling.backends.protocol import Intervention, RunReport
from scheduling.backends.rank import RankResult

# As the second line of a script, this keeps the hook from wrapping it.
NO_WRAPPER = "# gpuportal: no wrapper"
# It makes the wrapper read the job's mark. Any other program ignores it, and scancel lacks its name.
LOOK_AT_MARK = str(signal.SIGWINCH.value)


def with_wrapper_result(report: RunReport, result: RankResult | None) -> RunReport:
    """Slurm has told the job's dependents whether it finished, and the report must not say otherwise."""
    if result is None:
        # The wrapper lets only a run that has finished exit with 0.
        is_complete = report.exit_code == 0 and not report.intervention
        return replace(report, noticed=False) if is_complete else report
    report = replace(report, saved=result.saved)
    if result.shut_down and not result.noticed and report.intervention in (None, Intervention.REQUEUED):
        # The requeue was the wrapper's own.
        report = replace(report, shut_down=True, intervention=None, noticed=False)
        return replace(report, exit_code=result.exit_code, wrote_done_file=result.done)
    if not result.noticed:
        # With no grace, a requeue is the only notice.
        return report if report.intervention else replace(report, noticed=False, felt_signal=False)

    report = replace(report, noticed=True, exit_code=result.exit_code, felt_signal=result.felt_signal)
    # A done file comes too late once the grace is over, and Slurm has requeued the job.
    return replace(report, wrote_done_file=result.done and not report.intervention)
