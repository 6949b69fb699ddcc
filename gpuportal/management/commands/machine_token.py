from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand, CommandError
from django.db import transaction

from gpuportal.core.errors import Refused
from gpuportal.core.services import machine_tokens


class Command(BaseCommand):
    help = "Make a token for a collector or for Prometheus, and print its secret."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("name", help="where it is used")
        parser.add_argument("--scope", required=True, choices=machine_tokens.Scope.values)
        parser.add_argument("--replace", action="store_true", help="revoke those of this name and scope")

    @transaction.atomic
    def handle(self, *args: Any, name: str, scope: str, replace: bool, **options: Any) -> None:
        if replace:
            for old in machine_tokens.live_machine_tokens().filter(name=name, scope=scope):
                machine_tokens.revoke_machine_token(actor=None, token=old)
        try:
            _, secret = machine_tokens.create_machine_token(actor=None, name=name, scope=scope)
        except Refused as refusal:
            raise CommandError(f"{refusal.field}: {refusal}") from refusal
        self.stdout.write(secret)
