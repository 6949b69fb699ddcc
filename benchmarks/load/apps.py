"""What every process of the benchmark swaps in as it starts."""

import os
import time

import time_machine
from django.apps import AppConfig


class StandIns(AppConfig):
    name = "benchmarks.load"

    def ready(self) -> None:
        from scheduling.backends.local import kind

        from .backend import StandInBackend

        kind.LocalBackend = StandInBackend
        if offset_s := os.environ.get("LOAD_CLOCK_OFFSET_S"):
            time_machine.travel(time.time() + float(offset_s)).start()
            time.time()  # it ticks only from its first reading, and clocks that differ make tasks expire
