"""Works out a run's state from its folder, and cleans up after a supervisor that died."""

import os
import signal
import time
from dataclasses import asdict, replace
from datetime import UTC, datetime
from pathlib import Path

from scheduling.backends.protocol import RunReport, RunState

from .supervisor.cgroups import Cgroup
from .supervisor.checkpoints import changed_since
from .supervisor.order import MARKER_VARIABLE
from .supervisor.processes import Process, ProcessTree, boot_id
from .supervisor.run_folder import Heartbeat, Outcome, RunFolder, RunLock


def report_on(run: RunFolder) -> RunReport | None:
    beginning = run.beginning()
    if beginning is None:
        return None
    if isinstance(beginning, Outcome):
        return _ended(beginning)

    # Look in this order: a supervisor records the outcome and only then exits.
    if not is_supervised(beginning) and run.outcome() is None:
        _wind_up_lost_run(run, beginning)
    started_at = datetime.fromtimestamp(beginning.claimed_at, UTC)
    if outcome := run.outcome():
        return replace(_ended(outcome), started_at=started_at)
    if heartbeat := run.heartbeat():
        return RunReport(
            RunState.RUNNING, noticed=heartbeat.noticed, saved=heartbeat.saved, started_at=started_at
        )
    return RunReport(RunState.STARTING, started_at=started_at)


def is_supervised(claim: RunLock) -> bool:
    return claim.boot_id == boot_id() and claim.supervisor.is_alive()


def _ended(outcome: Outcome) -> RunReport:
    fields = asdict(outcome)
    fields.update(state=RunState(outcome.state), ended_at=datetime.fromtimestamp(outcome.ended_at, UTC))
    return RunReport(**fields)


def _wind_up_lost_run(run: RunFolder, claim: RunLock) -> None:
    """Kill what survives. The run counts as ended only when a later look finds nothing."""
    heartbeat = run.heartbeat() or Heartbeat(claim.claimed_at)
    rebooted = claim.boot_id != boot_id()
    if not rebooted and (survivors := _survivors(claim, heartbeat)):
        if claim.cgroup:
            Cgroup(Path(claim.cgroup)).kill()
        for process in survivors:
            process.send(signal.SIGKILL)
        # A dying process no longer shows its variables, so remember who to wait for.
        run.record_heartbeat(replace(heartbeat, at=time.time(), processes=survivors))
        return

    outcome = Outcome(
        RunState.LOST,
        ended_at=heartbeat.at,
        noticed=heartbeat.noticed,
        wrote_done_file=os.path.lexists(claim.done_file),
        saved=changed_since(claim.checkpoint_dir, run.began_at()),
        error="The machine restarted." if rebooted else "The run's supervisor was killed.",
        failed_node=claim.first_node,
    )
    run.record_outcome(outcome)


def _survivors(claim: RunLock, heartbeat: Heartbeat) -> list[Process]:
    tree = ProcessTree()
    known = [
        process
        for process in tree.living()
        if process in heartbeat.processes or process.has_variable(MARKER_VARIABLE, claim.marker)
    ]
    return tree.walk({*known, *claim.confined_processes()})
