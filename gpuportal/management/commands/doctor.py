import json
import sys
from argparse import ArgumentParser
from typing import Any

from django.core.management import BaseCommand

from gpuportal.core.lib.plain_text import plain
from gpuportal.server.doctor import examine
from scheduling.backends.protocol import Severity


class Command(BaseCommand):
    help = (
        "Check all that the portal depends on. Run it with the portal's settings. A problem makes it exit 1."
    )
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--mail-to", default="", metavar="ADDRESS", help="send a test mail")
        parser.add_argument("--json", dest="as_json", action="store_true", help="for scripts")

    def handle(self, *args: Any, mail_to: str, as_json: bool, **options: Any) -> None:
        found = []
        for subject, finding in examine(mail_to=mail_to):
            found.append({"subject": subject, "severity": finding.severity, "text": finding.text})
            if not as_json:
                self.stdout.write(plain(f"{finding.severity:9}{subject}: {finding.text}"))
        if as_json:
            self.stdout.write(json.dumps(found, indent=2))
        if any(each["severity"] == Severity.PROBLEM for each in found):
            sys.exit(1)
