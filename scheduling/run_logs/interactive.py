"""Jobs that take commands while they run. Whoever has such a job's token can act as its owner."""

import re

# It goes by the command, so that it holds for every job that is stored, whichever way it came in.
_INTERACTIVE = re.compile(
    r"""
    \bcli/shell/host\.py  # what `gpuportal shell` runs
    | \b(?: jupyter(?:\s+|-)(?:lab|notebook|server|nbclassic) | jupyterhub-singleuser
          | code-server | openvscode-server | code\s+(?:tunnel|serve-web) | marimo\s+edit | tmate | ttyd
      )(?![\w./-])
    | -m\s+(?:jupyterlab|notebook|jupyter_server)(?![\w-])
    """,
    re.VERBOSE,
)
_TOKEN_IN_ADDRESS = re.compile(r"([?&](?:access_token|token|tkn)=)([\w.~%+/=-]+)")


def is_interactive(command: str) -> bool:
    return bool(_INTERACTIVE.search(command))


def without_tokens(text: str, *, before: str) -> str:
    """For a server that a script starts, which the job's command does not show.

    A reader can ask for a piece that begins inside a token, so this needs what comes `before` it.
    """
    masked = _TOKEN_IN_ADDRESS.sub(lambda found: found[1] + "*" * len(found[2]), before + text)
    return masked[len(before) :]
