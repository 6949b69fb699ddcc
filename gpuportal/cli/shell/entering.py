"""Waiting for a session, and opening a shell in it by its engine's own tool."""

import sys
import termios
import time
from contextlib import suppress
from subprocess import TimeoutExpired

from gpuportal.cli.following import Remarks, print_log, report_end
from gpuportal.cli.output import say, show
from gpuportal.client import Conflict, Job, PortalError, Unreachable, WayIn

from .countdown import ASK_EVERY_S, Countdown, held_by
from .tools import Tools

# From a shell's exit until the portal has heard that its session has ended.
END_PATIENCE_S = 15


def await_way_in(job: Job) -> WayIn | None:
    """None if the job ended first, and then its log says why."""
    remarks = Remarks()
    while True:
        try:
            if job.refresh().has_ended:
                break
            if job.state == "running":
                if (way := job.way_in()).stage == "ready":
                    return way
                remarks.make(f"Job {job.id} is starting. {job.runs()[-1].raw['awaited']}".strip())
            elif job.run_count and job.note:
                remarks.make(job.note)  # why its last start failed
            else:
                remarks.on_waiting(job)
        except (Unreachable, Conflict) as trouble:
            remarks.on_trouble(trouble)
        time.sleep(0.5)
    if job.run_count:
        print_log(job.read_log(job.run_count))
    return None


def enter(job: Job, way: WayIn) -> int:
    tools = Tools(job, way)
    if not tools.can_run(way.shell_command):
        tool = way.shell_command.split()[0]
        say(f"[Job {job.id} is ready, and ends if nobody comes in. This machine lacks {tool}, so type:]")
        show(tools.to_type(way.shell_command))
        if way.remote_shell_command:
            say("[Or, from here:]")
            show(way.remote_shell_command)
        return 0

    countdown = Countdown(job.id)
    countdown.renew(job)
    leaving = "" if way.link else f" Leave to free the {held_by(job)}."
    say(f"[Job {job.id}, {countdown.text(time.time())}.{leaving}]")
    exit_code = _run_shell(tools, way.shell_command, job, countdown)
    if not way.link and _ends_soon(job):
        tools.forget_credentials()
        return report_end(job)
    say(
        f"[Job {job.id} may still hold its {held_by(job)}. Get back in with "
        f"`gpuportal shell --attach {job.id}`, or end it with `gpuportal cancel {job.id}`.]"
    )
    return exit_code


def _run_shell(tools: Tools, command: str, job: Job, countdown: Countdown) -> int:
    before = termios.tcgetattr(sys.stdin)
    try:
        with tools.start(command) as tool:
            while tool.poll() is None:
                if warning := countdown.warning(time.time()):
                    print(f"\r\n\a\x1b[7m {warning} \x1b[0m\r", flush=True)
                try:
                    tool.wait(ASK_EVERY_S)
                except TimeoutExpired:
                    countdown.renew(job)
        return tool.returncode if tool.returncode >= 0 else 128 - tool.returncode
    finally:
        with suppress(termios.error):  # a tool that is killed leaves the terminal raw
            termios.tcsetattr(sys.stdin, termios.TCSADRAIN, before)


def _ends_soon(job: Job) -> bool:
    deadline = time.monotonic() + END_PATIENCE_S
    with suppress(PortalError):
        while not job.refresh().has_ended and time.monotonic() < deadline:
            time.sleep(0.5)
    return job.has_ended
