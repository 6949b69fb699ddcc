"""One run from start to end: start the ranks, give the notice, kill in time, record the outcome."""

import os
import signal
import time
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from . import scope
from .checkpoints import SaveWatch, changed_since
from .files import replace_file
from .gang import Gang
from .logs import LogWriter
from .order import Order
from .run_folder import Heartbeat, Outcome, RunFolder, StopRequest
from .spawn import SpawnError

TICK_S = 0.1
HEARTBEAT_EVERY_S = 2.0
# A machine that shuts down sends these to every process that is in no scope of ours.
SENT_TO_ALL = (signal.SIGTERM, signal.SIGHUP)
INTERRUPTED = "It was stopped from outside the portal, as when the machine restarts."
OUT_OF_MEMORY = (
    "It ran out of memory (RAM, not the GPU's) at its limit of {:g} GiB. "
    "Submit it again with more memory ({}), or make it use less."
)
MACHINE_OUT_OF_MEMORY = "The machine ran out of memory, although the run was within its own limit."


class Supervision:
    def __init__(self, folder: RunFolder, order: Order) -> None:
        self._folder = folder
        self._order = order
        self._gang = Gang()
        self._stop: StopRequest | None = None
        self._has_portals_notice = False
        # The stop that the supervisor gives itself when it is told to leave.
        self._interruption: StopRequest | None = None
        self._announced_stop: StopRequest | None = None
        self._signalled = False
        self._felt_signal = False
        self._saves = SaveWatch(order.checkpoint_dir)
        self._next_heartbeat = 0.0

    def run(self) -> None:
        for number in (scope.STOP_SIGNAL, *SENT_TO_ALL):
            signal.signal(number, self._note_interruption)
        try:
            outcome = self._start_ranks() or self._see_through()
        finally:
            self._gang.kill()
        self._record(outcome)

    def _note_interruption(self, received: int, _frame: object) -> None:
        # A second signal could break into the save that the first has begun.
        has_had_it = received == self._order.notice_signal
        self._interruption = self._interruption or StopRequest(
            time.monotonic() + scope.STOP_GRACE_S,
            int(time.time()) + scope.STOP_GRACE_S,
            0 if has_had_it else self._order.notice_signal,
        )

    def _start_ranks(self) -> Outcome | None:
        try:
            cgroup = scope.enter(self._order.scope) if self._order.scope else None
        except (scope.ScopeError, OSError) as error:
            return Outcome("failed_to_start", time.time(), error=f"It could not be confined: {error}")
        for number, rank in enumerate(self._order.ranks):
            try:
                log = LogWriter(self._folder.log_folder(number), self._order.log_limit_bytes)
                self._gang.start_rank(self._order, rank, log, cgroup)
            except (SpawnError, OSError) as error:
                return Outcome("failed_to_start", time.time(), error=str(error), failed_node=rank.node)
        return None

    def _see_through(self) -> Outcome:
        while not self._is_over():
            self._heed_stop_request()
            self._beat()
            self._gang.tend(TICK_S)
        self._gang.kill()
        return self._with_cause(self._exit())

    def _exit(self) -> Outcome:
        failed_rank = self._gang.first_failed_rank
        return Outcome(
            "exited",
            time.time(),
            exit_code=self._gang.exit_code,
            noticed=self._has_portals_notice,
            felt_signal=self._felt_signal,
            wrote_done_file=os.path.lexists(self._order.done_file),
            saved=changed_since(self._order.checkpoint_dir, self._folder.began_at()),
            failed_node="" if failed_rank is None else self._order.ranks[failed_rank].node,
        )

    def _with_cause(self, exited: Outcome) -> Outcome:
        """An exit code alone tells neither of a lack of memory, nor of a job that left because it had to."""
        lost = replace(exited, state="lost", exit_code=None, failed_node=self._order.ranks[0].node)
        if exited.wrote_done_file and exited.exit_code == 0:
            return exited
        if self._interruption:
            return replace(lost, error=INTERRUPTED)
        for rank, cgroup in zip(self._order.ranks, self._gang.cgroups, strict=False):
            # The kernel counts a kill whatever its cause, and "oom" only at this cgroup's own limit.
            if cgroup.has_had("oom_kill") and cgroup.has_had("oom"):
                error = OUT_OF_MEMORY.format(
                    round(rank.memory_mb / 1024, 2),
                    "--memory-gb-per-gpu" if rank.gpu_uuids else "--memory-gb",
                )
                return replace(exited, exit_code=128 + signal.SIGKILL, error=error, failed_node=rank.node)
            if cgroup.has_had("oom_kill"):
                return replace(lost, error=MACHINE_OUT_OF_MEMORY)
        return exited

    def _is_over(self) -> bool:
        if self._stop and time.monotonic() >= self._stop.deadline:
            return True
        if self._signalled or self._interruption:
            # A shell may die of the signal at once, while its program is still saving.
            return not self._gang.has_processes
        a_rank_failed = self._gang.exit_code != 0 and self._stop is None
        return self._gang.shells_ended or a_rank_failed

    def _heed_stop_request(self) -> None:
        portals = self._folder.earliest_stop()
        self._has_portals_notice |= portals is not None
        request = min(filter(None, [portals, self._interruption]), default=None)
        if request is None:
            return
        receivers, number = [], request.signal_number
        if self._stop is None and number:
            # Before the file appears, or a job that is quick to leave would seem to have had no receiver.
            receivers = self._gang.receivers(number, spares_shells=self._order.spares_shell)
            self._felt_signal = any(process.would_feel(number) for process in receivers)
            self._signalled = True
        self._announce(request)
        for process in receivers:
            process.send(number)
        if request != self._stop:
            self._stop = request
            self._next_heartbeat = 0.0

    def _announce(self, request: StopRequest) -> None:
        if request == self._announced_stop:
            return
        notice_file = Path(self._order.notice_file)
        try:
            replace_file(notice_file, f"{request.kill_at}\n", durable=False)
            self._announced_stop = request
        except OSError:
            # An empty file fits on a full disk, and is still a notice. The next tick tries again for more.
            with suppress(OSError):
                replace_file(notice_file, "", durable=False)

    def _beat(self) -> None:
        if time.monotonic() >= self._next_heartbeat:
            self._next_heartbeat = time.monotonic() + HEARTBEAT_EVERY_S
            with suppress(OSError):
                saved = self._saves.has_saved(since=self._folder.began_at())
                heartbeat = Heartbeat(time.time(), self._has_portals_notice, self._gang.processes(), saved)
                self._folder.record_heartbeat(heartbeat)

    def _record(self, outcome: Outcome) -> None:
        # Outwait a full disk rather than lose the exit code.
        while self._folder.path.exists():
            with suppress(OSError):
                self._folder.record_outcome(outcome)
                return
            time.sleep(1)
