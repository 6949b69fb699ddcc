"""Runs inside a shell's job: starts the shell on a terminal of its own, and relays it to `gpuportal shell`.

It is started by its path, so it imports only the standard library. A message is one letter and its content.
"""

import fcntl
import os
import pty
import select
import signal
import struct
import sys
import tempfile
import termios
from contextlib import suppress
from multiprocessing import AuthenticationError
from multiprocessing.connection import Client, Connection
from pathlib import Path
from threading import Thread
from typing import NoReturn

SOCKET_VARIABLE, KEY_VARIABLE = "GPUPORTAL_SHELL_SOCKET", "GPUPORTAL_SHELL_KEY"
# To the host, and from it.
KEYS, SIZE, COUNTDOWN = b"k", b"s", b"c"
OUTPUT, NOTICE, EXIT = b"o", b"n", b"x"

MOST_READS_AFTER_END = 32
BASH_START = """\
[ -r ~/.bashrc ] && . ~/.bashrc
PS1='[$(cat "$GPUPORTAL_COUNTDOWN_FILE")] '$PS1
"""


def main(command: list[str]) -> int:
    try:
        address, key = f"\0{os.environ.pop(SOCKET_VARIABLE)}", os.environ.pop(KEY_VARIABLE)
        connection = Client(address, "AF_UNIX", authkey=key.encode())
    except (OSError, EOFError, AuthenticationError):
        sys.exit("No terminal waits for this shell. `gpuportal shell` must run on the portal's own machine.")
    with tempfile.TemporaryDirectory(prefix="gpuportal-shell-") as name:
        countdown = Path(name, "countdown")
        size = connection.recv_bytes()[1:]
        countdown.write_bytes(connection.recv_bytes()[1:])
        pid, terminal = pty.fork()
        if pid == 0:
            _resize(pty.STDIN_FILENO, size)
            _become_shell(command, countdown)
        Thread(target=_relay_input, args=(connection, terminal, countdown, pid), daemon=True).start()
        exit_code = _relay_output(connection, terminal, pid)
    Path(os.environ["GPUPORTAL_DONE_FILE"]).touch()
    _send(connection, EXIT + str(exit_code).encode())
    return exit_code


def _become_shell(command: list[str], countdown: Path) -> NoReturn:
    os.environ["GPUPORTAL_COUNTDOWN_FILE"] = str(countdown)
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # which Python ignores
        signal.signal(number, signal.SIG_DFL)
    arguments = ["/bin/sh", "-c", *command] if command else [os.environ["SHELL"]]
    if not command and Path(arguments[0]).name == "bash":
        (start := countdown.with_name("bashrc")).write_text(BASH_START)
        arguments += ["--rcfile", str(start)]
    try:
        os.execvp(arguments[0], arguments)
    except OSError as error:
        print(f"{arguments[0]}: {error.strerror}", flush=True)
        os._exit(127)


def _relay_input(connection: Connection, terminal: int, countdown: Path, pid: int) -> None:
    with suppress(EOFError, OSError):
        while message := connection.recv_bytes():
            kind, content = message[:1], message[1:]
            if kind == KEYS:
                while content:
                    content = content[os.write(terminal, content) :]
            elif kind == SIZE:
                _resize(terminal, content)
            else:
                (draft := countdown.with_suffix(".new")).write_bytes(content)
                draft.replace(countdown)
    # Nobody is there any more, and a shell that lingered would park its GPUs.
    with suppress(ProcessLookupError):
        os.kill(pid, signal.SIGKILL)


def _relay_output(connection: Connection, terminal: int, pid: int) -> int:
    """Until the shell has ended. What it left in the background may hold the terminal open for longer."""
    notice, has_told = Path(os.environ["GPUPORTAL_NOTICE_FILE"]), False
    last_reads = MOST_READS_AFTER_END
    while True:
        # Without reaping it, so that its pid stays safe to signal.
        ended = os.waitid(os.P_PID, pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)
        if output := _read(terminal, 0.02 if ended else 0.2):
            _send(connection, OUTPUT + output)
        if ended and (not output or (last_reads := last_reads - 1) < 0):
            return ended.si_status + (0 if ended.si_code == os.CLD_EXITED else 128)
        if not has_told and notice.exists():
            _send(connection, NOTICE + notice.read_bytes())
            has_told = True


def _read(terminal: int, patience_s: float) -> bytes:
    with suppress(OSError):  # once no process has it open
        if select.select([terminal], [], [], patience_s)[0]:
            return os.read(terminal, 65536)
    return b""


def _send(connection: Connection, message: bytes) -> None:
    with suppress(OSError):
        connection.send_bytes(message)


def _resize(terminal: int, size: bytes) -> None:
    rows, columns = map(int, size.split())
    fcntl.ioctl(terminal, termios.TIOCSWINSZ, struct.pack("4H", rows, columns, 0, 0))


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
