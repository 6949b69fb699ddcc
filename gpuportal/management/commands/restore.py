from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command

from gpuportal import backups
from gpuportal.core import audit, clock
from gpuportal.core.models import SiteSettings
from gpuportal.server import secret_key
from gpuportal.server.data_folder import replacing
from gpuportal.server.locks import lock_data_folder


class Command(BaseCommand):
    help = "Replace the database by a backup, from this release or an earlier one. Stop the portal first."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("file", type=Path, metavar="FILE", help="made by `gpuportal backup`")

    def handle(self, *args: Any, file: Path, **options: Any) -> None:
        tools = backups.tools()
        replaced = settings.DATA_DIR / f"before-restore-{clock.now():%Y%m%d-%H%M%S}"
        try:
            tools.check(file)
            with lock_data_folder(settings.DATA_DIR):
                if tools.is_in_use():
                    raise CommandError(
                        "The database is in use. Stop the portal first. Running jobs carry on."
                    )
                with replacing(replaced) as draft:
                    tools.keep_present(draft)
                tools.restore(file)
                call_command("migrate", interactive=False, verbosity=0)
                audit.record("site.restore", SiteSettings.load(), actor=None, file=file.name)
                change = secret_key.check_at_start()
        except OSError as error:
            raise CommandError(f"Cannot restore {file}: {error}") from error
        self.stdout.write(f"Restored {file}. What it replaced is in {replaced}, until you delete that.")
        self.stdout.write(change or "Everyone has to sign in again.")
        self.stdout.write(
            "People and tokens that were shut out since the backup are back. Shut them out again."
        )
