import os
import sys
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand

from gpuportal.server import programs, secret_key
from gpuportal.server.children import CODE_DIR


class Command(BaseCommand):
    help = "Run one part of the portal, under systemd or in a container. Run all four."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("part", choices=["web", "dispatcher", "worker", "beat"])
        parser.add_argument(
            "--bind", default="127.0.0.1:8000", help="where web listens; %(default)s by default"
        )
        parser.add_argument("--workers", type=int, default=4, help="web's processes; %(default)s by default")

    def handle(self, *args: Any, part: str, bind: str, workers: int, **options: Any) -> None:
        arguments = {
            "web": programs.web(bind, f"--workers={workers}"),
            "dispatcher": programs.dispatcher(),
            "worker": programs.worker(),
            "beat": programs.beat(settings.DATA_DIR),
        }
        if part == "dispatcher" and (change := secret_key.check_at_start()):
            self.stderr.write(change)
        os.environ["GPUPORTAL_DATA_DIR"] = str(settings.DATA_DIR)  # it may have been a relative path
        os.chdir(CODE_DIR)
        os.nice({"web": programs.WEB_NICENESS, "worker": programs.WORKER_NICENESS}.get(part, 0))
        os.execv(sys.executable, [sys.executable, *arguments[part]])
