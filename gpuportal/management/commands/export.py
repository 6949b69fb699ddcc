from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import connection

from gpuportal.lab_file.formats.writing import lab_as_yaml
from gpuportal.lab_file.terminal import NO_PORTAL, prepare_database
from gpuportal.server.data_folder import replacing


class Command(BaseCommand):
    help = "Write the lab's people, tree, pools and their settings as YAML, for `gpuportal apply`."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", nargs="?", type=Path, metavar="FILE", help="by default, standard output")

    def handle(self, *args: Any, file: Path | None, **options: Any) -> None:
        if not connection.introspection.table_names():
            raise CommandError(NO_PORTAL)
        prepare_database()
        if file is None or str(file) == "-":
            self.stdout.write(lab_as_yaml())
            return
        if file.suffix.lower() not in (".yaml", ".yml"):
            raise CommandError(f"This writes YAML, so name the file like {file.stem or 'lab'}.yaml.")
        try:
            with replacing(file) as draft:
                draft.write_text(lab_as_yaml(), encoding="utf-8")
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from error
        self.stdout.write(f"Wrote {file}.")
