"""Whether the shell that runs a job's command has nothing to do but wait for one program.

Such a shell is kept out of the notice, so that the run's exit code is the program's own. Any other dies of
the signal, and must: in `train && publish`, a trainer that saves and exits 0 has not finished.
"""

import re
import shlex

# A command may begin with this. It has ended before the command's own program starts, and heeds the notice.
PROLOGUE_VARIABLE = "GPUPORTAL_PROLOGUE"
PROLOGUE_CALL = f'eval "${PROLOGUE_VARIABLE}"; '

# Words, quotes and redirections, but no operator, comment, here-document or command substitution.
_SIMPLE = r"""(?:[^;&|()<'"\\`#\n]|<(?!<)|(?<=[<>])&|\\.|'[^']*'|"(?:[^"\\`$]|\\.|\$(?!\())*")+"""
_LINE = re.compile(rf"(?:(?:cd|export) {_SIMPLE}(?:&&|;|\n)\s*)*(?!\s)(?P<last>{_SIMPLE})", re.DOTALL)
_ASSIGNMENT = re.compile(r"[A-Za-z_]\w*=")
_PROGRAM = re.compile(r"[\w.+-]+|[^<>]*/[\w.+-]+")
# These make the shell itself do the work.
_IN_THE_SHELL = {".", "builtin", "command", "eval", "exec", "source", "time"}


def is_one_program(command: str) -> bool:
    """False when in doubt."""
    line = _LINE.fullmatch(command.removeprefix(PROLOGUE_CALL).strip())
    if not line:
        return False
    first = next((word for word in shlex.split(line["last"]) if not _ASSIGNMENT.match(word)), "")
    return bool(_PROGRAM.fullmatch(first)) and first not in _IN_THE_SHELL


def shell_line(command: str) -> tuple[str, bool]:
    """What to give `sh -c`, and whether that shell is kept out of the notice."""
    if is_one_program(command):
        # Some shells would otherwise become the program, which would then be the one kept out.
        return f"{command}\nexit", True
    return command, False
