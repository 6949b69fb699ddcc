import sys
from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError

from gpuportal.core.lib.plain_text import plain
from gpuportal.core.lib.tables import InputError
from gpuportal.lab_file.description import Lab
from gpuportal.lab_file.formats import read_by_name
from gpuportal.lab_file.formats.people_sheet import read_people
from gpuportal.lab_file.terminal import add_confirming_arguments, confirm_and_apply, prepare_database


class Command(BaseCommand):
    help = "Show how the lab differs from a file and, once confirmed, make it so: whole, or not at all."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file", metavar="FILE", help="the lab as YAML, or people as .csv or .xlsx; - is standard input"
        )
        add_confirming_arguments(parser)
        parser.add_argument(
            "--remove",
            action="store_true",
            help="also deactivate the people, end the roles and archive the accounts that it leaves out",
        )
        parser.add_argument("--invite", action="store_true", help="mail each new person a password link")
        parser.add_argument(
            "--people", action="store_true", help="read it as a spreadsheet of people, whatever its name"
        )

    def handle(self, *args: Any, file: str, people: bool, **options: Any) -> None:
        lab = _read(file, is_sheet=people)
        prepare_database()
        choices = {name: options[name] for name in ("username", "yes", "dry_run", "remove", "invite")}
        confirm_and_apply(lab, self.stdout.write, **choices)


def _read(name: str, *, is_sheet: bool) -> Lab:
    read = read_people if is_sheet else read_by_name
    try:
        if name == "-":
            return read(sys.stdin.buffer, "standard input")
        with Path(name).open("rb") as file:
            return read(file, name)
    except OSError as error:
        raise CommandError(f"Cannot read {name}: {error.strerror}.") from error
    except InputError as error:
        raise CommandError(plain(error)) from error
