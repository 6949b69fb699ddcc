"""The commands that run the portal itself. They are Django's, and only they load it."""

import sys
from importlib import import_module
from importlib.util import find_spec
from typing import Any

COMMANDS = {
    "up": "Run the whole portal on this machine, or with --demo a made-up lab.",
    "serve": "Run one part of the portal: web, dispatcher, worker or beat.",
    "doctor": "Check the database, the broker, the dispatcher, the clusters and mail.",
    "import-slurm": "Bring in Slurm's accounts, people and partitions, after showing what would change.",
    "export": "Write the lab's people, tree and pools as YAML.",
    "apply": "Make the lab as a YAML file describes it, or add the people of a spreadsheet.",
    "backup": "Write the database to a file, while the portal runs.",
    "restore": "Replace the database by a backup.",
    "manage": "Run any other of Django's management commands.",
}


def add_to(subparsers: Any) -> None:
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)


def require_whole_install(command: str) -> None:
    """client/pyproject.toml leaves the server out."""
    if find_spec("gpuportal.managing") is None:
        sys.exit(
            f"gpuportal: `{command}` is for those who run the portal, and this install has only the client. "
            "For the whole portal, install from the same address without `#subdirectory=client`, "
            "or from the top of a checkout."
        )


def hand_to_django(arguments: list[str]) -> int:
    require_whole_install(arguments[0])
    # By name, so that the import contract still shows any other way from here into Django.
    name, *rest = arguments
    return import_module("gpuportal.managing").manage(
        rest if name == "manage" else [name.replace("-", "_"), *rest]
    )
