from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError
from django.db import DatabaseError, connection

from gpuportal import backups, environment
from gpuportal.server.data_folder import replacing


class Command(BaseCommand):
    help = "Write the database, as it stands at one moment, to a file. The portal can go on running."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="is replaced only by a whole backup")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        if file.is_dir():
            raise CommandError(f"{file} is a folder. Name a file in it.")
        if file.resolve() in (
            Path(connection.settings_dict["NAME"]).resolve(),
            settings.DATA_DIR / "secret_key",
        ):
            raise CommandError(f"{file} is the portal's own. Name another file.")
        try:
            if "scheduling_job" not in connection.introspection.table_names():
                raise CommandError(
                    "This database holds no portal. Check GPUPORTAL_DATA_DIR and DATABASE_URL."
                )
            with replacing(file) as draft:
                backups.tools().back_up(draft)
        except OSError as error:
            raise CommandError(f"Cannot write {file}: {error.strerror}.") from error
        except DatabaseError as error:
            raise CommandError(f"No backup was made: {error}") from error
        key = (
            "GPUPORTAL_SECRET_KEY"
            if environment.text("GPUPORTAL_SECRET_KEY")
            else settings.DATA_DIR / "secret_key"
        )
        self.stdout.write(f"Wrote {file}. It lacks the key to jobs' variables, so keep {key} somewhere else.")
