"""The commands that run the portal itself. They are Django's, and only they load it."""

from importlib import import_module
from typing import Any

COMMANDS = {
    "up": "Run the whole portal on this machine, or with --demo a made-up lab.",
    "serve": "Run one part of the portal: web, dispatcher, worker or beat.",
    "doctor": "Check the database, the broker, the dispatcher, the clusters and mail.",
    "backup": "Write the database to a file, while the portal runs.",
    "restore": "Replace the database by a backup.",
    "manage": "Run any other of Django's management commands.",
}


def add_to(subparsers: Any) -> None:
    for name, summary in COMMANDS.items():
        subparsers.add_parser(name, help=summary)


def hand_to_django(arguments: list[str]) -> int:
    # By name, so that the import contract still shows any other way from here into Django.
    return import_module("gpuportal.managing").manage(
        arguments[1:] if arguments[0] == "manage" else arguments
    )
