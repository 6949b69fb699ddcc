from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, call_command

from gpuportal.server import secret_key


class Command(BaseCommand):
    help = "Migrate, fill the demo, and print how to sign in. `up` runs this, so that Django loads only once."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--url", default=settings.PORTAL_URL, help="the portal's address")

    def handle(self, *args: Any, url: str, **options: Any) -> None:
        call_command("migrate", interactive=False, verbosity=0)
        if change := secret_key.check_at_start():
            self.stdout.write(f"{change}\n\n")
        if settings.DEMO:
            call_command("seed_demo")
        call_command("welcome", url=url, stdout=self.stdout)
