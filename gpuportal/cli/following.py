"""Streaming a job's log, from run to run, until the job ends."""

import time
from dataclasses import dataclass

from .client import Json, Portal
from .commands.jobs import describe_wait
from .errors import Failure, Unreachable
from .options import OPEN_STATES
from .output import say, show_log

EVERY_S = 0.5
ENDED_BADLY = 125


@dataclass
class LogReader:
    portal: Portal
    job_id: int
    run: int
    rank: int = 0
    offset: int = 0

    def print_what_is_new(self) -> None:
        route = f"jobs/{self.job_id}/log/"
        while (chunk := self.portal.get(route, run=self.run, rank=self.rank, start=self.offset))["text"]:
            if chunk["start"] > self.offset:
                say(f"[{chunk['start'] - self.offset:,} bytes of the log are no longer kept]")
            show_log(chunk["text"])
            self.offset = chunk["end"]


class Remarks:
    """Says how things stand, but only when that has changed."""

    def __init__(self) -> None:
        self._last: object = None

    def make(self, text: str, *, about: object = None) -> None:
        if (about or text) != self._last:
            self._last = about or text
            say(f"[{text}]")

    def on_waiting(self, job: Json) -> None:
        # The sentence has figures that change every second, so go by its cause.
        if (wait := job["wait"]) and (wait["reason"] or job["state"] == "held"):
            self.make(describe_wait(job), about=wait["reason"] and wait["reason"]["why"])


def follow(portal: Portal, job_id: int, *, run: int, rank: int = 0) -> int:
    """Return the exit code. A job outlives a restart of the portal, and so does this."""
    reader, remarks = LogReader(portal, job_id, run, rank), Remarks()
    try:
        while True:
            try:
                # Its state first: a log that is read after its run has ended is whole.
                job = portal.get(f"jobs/{job_id}/")
                _catch_up(reader, job, remarks)
                if job["state"] not in OPEN_STATES:
                    return report_end(job)
                remarks.on_waiting(job)
            except Unreachable:
                remarks.make("The portal does not answer. Trying again.")
            time.sleep(EVERY_S)
    except KeyboardInterrupt:
        say(f"\nThe job carries on. Use `gpuportal logs -f {job_id}`, or `gpuportal cancel {job_id}`.")
        raise


def report_end(job: Json) -> int:
    is_told = job["exit_code"] is None or f"code {job['exit_code']}." in job["note"]
    exit_code = "" if is_told else f", with the exit code {job['exit_code']}"
    state = {"cancelled": "was cancelled", "preempted": "was preempted"}.get(job["state"], job["state"])
    sentence = f"Job {job['id']} {state}{exit_code}. {job['note']}"
    say(f"[{sentence.strip()}]")
    return 0 if job["state"] == "finished" else job["exit_code"] or ENDED_BADLY


def _catch_up(reader: LogReader, job: Json, remarks: Remarks) -> None:
    while reader.run <= job["run_count"]:
        try:
            reader.print_what_is_new()
        except Failure as failure:
            # A cluster that is briefly away is no reason to give up.
            if failure.answer["error"]["code"] != "conflict":
                raise
            remarks.make(str(failure))
        if reader.run == job["run_count"]:
            return
        reader.run, reader.offset = reader.run + 1, 0
        remarks.make(f"Run {reader.run} begins.")
