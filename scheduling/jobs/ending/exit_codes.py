"""What an exit code means. A shell reports a program that signal N has killed as 128 + N."""

from signal import Signals

from scheduling.models import Run

OF_THE_SHELL = {
    126: "The shell gives that for a command that it may not execute.",
    127: "The shell gives that for a command that it cannot find.",
}
USUAL_CAUSES = {
    Signals.SIGKILL: "most often because the machine or its container ran out of memory (RAM, not the GPU's)",
    Signals.SIGSEGV: "a crash in native code, such as a CUDA extension",
    Signals.SIGABRT: "a failed check in native code, such as a timeout in NCCL",
    Signals.SIGBUS: "often because shared memory (/dev/shm) is full",
    Signals.SIGILL: "often from code that was built for another kind of CPU",
    Signals.SIGFPE: "an arithmetic error in native code",
    Signals.SIGPIPE: "because it wrote to a pipe that nothing was reading",
    Signals.SIGTERM: "which the portal did not send",
}
_SIGNALS = {128 + signal: signal for signal in Signals}


def exit_meaning(run: Run) -> str:
    """A sentence that explains the run's exit code, or "" if the code is the program's own."""
    code = run.exit_code or 0
    if (signal := _SIGNALS.get(code)) is None:
        return OF_THE_SHELL.get(code, "")
    if run.stop and signal == Signals.SIGKILL:
        cause = "as a run is that has not left when its grace ends"
    elif run.stop and signal.name == run.job.notice_signal:
        cause = "its notice, which it did not handle"
    else:
        # What the engine has said is better than a guess.
        is_explained = run.error or run.engine_error or (run.stop and signal == Signals.SIGTERM)
        cause = "" if is_explained else USUAL_CAUSES.get(signal, "")
    return f"That means it was killed by {signal.name}{', ' if cause else ''}{cause}."
