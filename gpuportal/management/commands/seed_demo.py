from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError

from gpuportal.core.models import User
from gpuportal.demo.lab import set_up_lab
from gpuportal.demo.traffic import submit_regulars


class Command(BaseCommand):
    help = "Fill an empty demo install with a made-up lab. `up --demo` runs this."

    def handle(self, *args: Any, **options: Any) -> None:
        if not settings.DEMO:
            raise CommandError("This is not the demo's data folder. Use ./run --demo.")
        if not User.objects.exists():
            set_up_lab()
        submit_regulars()
