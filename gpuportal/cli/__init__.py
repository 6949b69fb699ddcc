"""The `gpuportal` command. Each module here adds one subcommand, and imports what it needs only to run."""

from argparse import ArgumentParser
from collections.abc import Sequence

from . import collect

COMMANDS = [collect]


def main(arguments: Sequence[str] | None = None) -> int:
    parser = ArgumentParser(prog="gpuportal", description="Share a lab's GPUs by budget.")
    subparsers = parser.add_subparsers(title="commands", metavar="COMMAND", required=True)
    for command in COMMANDS:
        command.add_to(subparsers)
    options = parser.parse_args(arguments)
    return options.run(options)
