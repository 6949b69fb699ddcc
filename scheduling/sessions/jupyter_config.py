"""Run by a session's Jupyter as one of its settings files. The portal never imports this.

Flags win over settings, so a command can turn the token off. This ends such a Jupyter before it serves.
"""

import json
import sys
from pathlib import Path

REFUSAL = "Jupyter was stopped, since its command or its settings replace the session's token."
# Jupyter Server, and the notebook up to version 6.
SERVERS = (("jupyter_server.serverapp", "ServerApp"), ("notebook.notebookapp", "NotebookApp"))


def insist_on(token: str, server: type) -> None:
    """A server describes itself once all its settings are read, and only then begins to serve."""
    describe = server.server_info  # type: ignore[attr-defined]

    def server_info(self: object) -> object:
        if (info := describe(self))["token"] != token:
            sys.exit(f"GPU Portal: {REFUSAL}")
        return info

    server.server_info = server_info  # type: ignore[attr-defined]


settings = json.loads(Path(__file__).with_name("jupyter_server_config.json").read_text())
for module, name in SERVERS:
    if server := getattr(sys.modules.get(module), name, None):
        insist_on(settings["IdentityProvider"]["token"], server)
