"""`gpuportal secret`"""

import sys
from argparse import Namespace
from getpass import getpass
from typing import Any
from urllib.parse import quote

from gpuportal.cli.connecting import connect
from gpuportal.cli.errors import WrongCommandLine
from gpuportal.cli.options import add_command
from gpuportal.cli.output import moment, print_json, print_table, show
from gpuportal.client import Portal
from gpuportal.limits import SECRET_BYTES

LOST = "The portal has lost its key. Store it again."
EXAMPLES = """\
  gpuportal secret set HF_TOKEN
  gpuportal secret set GCP_KEY < key.json
  gpuportal run --secret HF_TOKEN -- python train.py"""


def add_to(subparsers: Any) -> None:
    parser = add_command(subparsers, "secret", secret, example=EXAMPLES)
    parser.add_argument("action", nargs="?", choices=["list", "set", "delete"], default="list")
    parser.add_argument("name", nargs="?", metavar="NAME")


def secret(options: Namespace) -> None:
    """Store a value once, for your jobs to ask for by name.

    `set` asks for the value, or reads it from a pipe, so that it stays out of your shell's history.
    """
    if (options.action == "list") == bool(options.name):
        raise WrongCommandLine("Give one of: list, set NAME, delete NAME.")
    portal = connect()
    if options.action == "list":
        _list(portal, as_json=options.json)
    elif options.action == "delete":
        portal.delete(f"secrets/{quote(options.name, safe='')}/")
        show(f"Deleted {options.name}.")
    elif "=" in options.name:
        raise WrongCommandLine("Give the name alone. The value is asked for.")
    else:
        stored = portal.post("secrets/", {"name": options.name, "value": _read_value(options.name)})
        if options.json:
            print_json(stored)
        else:
            show(f"Stored {options.name}. A job gets it with: gpuportal run --secret {options.name}")


def _list(portal: Portal, *, as_json: bool) -> None:
    secrets = sorted(portal.each("secrets/"), key=lambda each: each["name"])
    if as_json:
        print_json(secrets)
    elif secrets:
        rows = [
            [each["name"], moment(each["stored_at"]), "" if each["readable"] else LOST] for each in secrets
        ]
        print_table(["NAME", "STORED", "NOTE"], rows)
    else:
        show("You have no secrets. `gpuportal secret set NAME` stores one.")


def _read_value(name: str) -> str:
    if sys.stdin.isatty():
        return getpass(f"The value of {name}: ")
    # `echo` adds a line break, which no token ends with.
    return sys.stdin.read(SECRET_BYTES + 3).rstrip("\r\n")
