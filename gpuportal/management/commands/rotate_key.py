from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from gpuportal import environment
from gpuportal.server.data_folder import new_secret_key, store_secret_keys, stored_secret_keys
from gpuportal.server.secret_key import encrypt_all_anew, is_in_use


class Command(BaseCommand):
    help = "Replace the secret key: run this, restart every part, and run it again with --finish."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--finish", action="store_true", help="encrypt all anew, and forget the old key")

    def handle(self, *args: Any, finish: bool, **options: Any) -> None:
        is_in_the_file = not environment.text("GPUPORTAL_SECRET_KEY")
        if finish:
            self._finish(is_in_the_file=is_in_the_file)
        elif is_in_the_file:
            store_secret_keys(settings.DATA_DIR, [new_secret_key(), *stored_secret_keys(settings.DATA_DIR)])
            self.stdout.write(
                "The new key is in place. Restart the portal, and run this again with --finish."
            )
        else:
            self.stdout.write(
                "Move the value of GPUPORTAL_SECRET_KEY to GPUPORTAL_OLD_SECRET_KEYS, and set\n\n"
                f"  GPUPORTAL_SECRET_KEY={new_secret_key()}\n\n"
                "Then restart every part, and run this again with --finish."
            )

    def _finish(self, *, is_in_the_file: bool) -> None:
        if not is_in_use():
            raise CommandError("The portal has not started with the new key yet. Restart it first.")
        done, unreadable = encrypt_all_anew()
        self.stdout.write(f"Values encrypted with the new key: {done:,}.")
        if unreadable:
            self.stdout.write(
                f"Values that none of the keys can read, and that are left as they are: {unreadable:,}."
            )
        if is_in_the_file:
            store_secret_keys(settings.DATA_DIR, [settings.SECRET_KEY])
        if environment.text("GPUPORTAL_OLD_SECRET_KEYS"):
            self.stdout.write("You can now unset GPUPORTAL_OLD_SECRET_KEYS.")
        self.stdout.write(
            "Take a new backup, since earlier ones need the old key. Keep a copy of the new key."
        )
