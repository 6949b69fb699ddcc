"""How a run stands, from Slurm's record of it and from what its ranks left behind."""

from collections.abc import Mapping
from dataclasses import replace

from scheduling.backends.protocol import Intervention, RunReport, RunState
from scheduling.backends.rank import KILLED, RankResult, report_of_gang
from scheduling.backends.slurm.run_files import Results

from .log_paths import log_path_of
from .records import HOLDING, PENDING, Record

_LOSSES = {
    "NODE_FAIL": "A node failed.",
    "BOOT_FAIL": "A node failed to boot.",
    "PREEMPTED": "Slurm itself preempted it.",
}
# A released job has these while Slurm is on its way to it. Any other reason is a rule of Slurm's own.
_PASSING_REASONS = {
    *("None", "", "Priority", "Resources", "Prolog", "Cleaning", "BeginTime", "SchedDefer"),
    *("ReqNodeNotAvail", "Dependency", "BurstBufferStageIn", "FedJobLock"),
}
_INTERVENTIONS = {
    "CANCELLED": Intervention.CANCELLED,
    "REQUEUED": Intervention.REQUEUED,
    "TIMEOUT": Intervention.TIMED_OUT,
    "DEADLINE": Intervention.TIMED_OUT,
}
OUT_OF_MEMORY = "It ran out of memory."


def report_of(record: Record) -> RunReport:
    report = RunReport(
        RunState.EXITED,
        ended_at=record.ended_at,
        noticed=None,
        intervention=_INTERVENTIONS.get(record.state),
        started_at=record.started_at,
        engine_run=record.run_name,
        engine_id=record.id,
        nodes=record.nodes,
        gpus=record.gpu_indices,
        log_path=log_path_of(record) if record.started_at else "",
    )
    if record.state in (PENDING, "CONFIGURING"):
        reason = record.details["state_description"] or record.reason
        error = f"Slurm gives the reason “{reason}”."
        rule = record.reason if record.state == PENDING and record.reason not in _PASSING_REASONS else ""
        # Slurm describes the reason where it has passed a job over without judging its limits.
        report = replace(report, lacks_only_gpus=reason == "Resources", is_on_hold=rule == "JobHeldAdmin")
        return replace(report, state=RunState.STARTING, error=error, is_kept_waiting=True, held_back_by=rule)
    if record.state in HOLDING:
        return replace(report, state=RunState.RUNNING)
    if not record.started_at:
        return replace(report, state=RunState.FAILED_TO_START, error=f"Slurm ended it as {record.state}.")
    if record.state in _LOSSES:
        failed_node = record.details.get("failed_node", "")
        return replace(report, state=RunState.LOST, error=_LOSSES[record.state], failed_node=failed_node)
    if record.state == "OUT_OF_MEMORY":
        return replace(report, exit_code=KILLED, error=OUT_OF_MEMORY)
    return replace(report, exit_code=record.exit_code)


def with_results(report: RunReport, results: Mapping[str, RankResult | None], slurm_said: str) -> RunReport:
    """For one of the portal's own runs that has ended. Its ranks know more than Slurm does."""
    # When a step runs out of memory its job has only FAILED, and srun alone says why.
    said = OUT_OF_MEMORY if ": Out Of Memory" in slurm_said else ""
    if not any(results.values()):
        said = said or slurm_said.rpartition("\n")[2][-300:]
        return replace(report, error=report.error or (said if report.exit_code else ""))
    gang = report_of_gang({node: result or RankResult() for node, result in results.items()})
    return replace(
        report,
        state=gang.state,
        exit_code=gang.exit_code,
        noticed=gang.noticed,
        felt_signal=gang.felt_signal,
        wrote_done_file=gang.wrote_done_file,
        saved=gang.saved,
        shut_down=gang.shut_down,
        error=gang.error or report.error or (said if gang.exit_code else ""),
        failed_node=gang.failed_node,
    )


def ended_well(report: RunReport, results: Results | None) -> bool:
    """Whether its own files show a success, which nothing that then befalls its nodes can undo."""
    has_results = bool(results and results[0] and all(results[0].values()))
    is_success = report.wrote_done_file or (report.exit_code == 0 and not report.shut_down)
    return report.state == RunState.EXITED and has_results and is_success
