from argparse import ArgumentParser
from pathlib import Path
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import connection

from budgets.models import Pool
from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import HOUR
from gpuportal.core.lib.tables import InputError
from metrics.pyramid.report import Report
from metrics.pyramid.totals import roll_up
from scheduling.services.past.schedules import load_schedule
from scheduling.simulator.files.reading import read_workload
from scheduling.simulator.files.reading_runs import read_runs
from scheduling.simulator.futures import with_saves


class Command(BaseCommand):
    help = (
        "Loads a simulated schedule into an empty portal as its past, and prints what was owed and delivered."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("folder", type=Path, metavar="WORKLOAD_DIR")
        parser.add_argument(
            "runs_csv", type=Path, metavar="RUNS_CSV", help="as `simulate --runs-out` writes it"
        )
        parser.add_argument("--saves", choices=("notice", "never"), help="as `simulate` was given it")

    def handle(self, folder: Path, runs_csv: Path, saves: str | None, **_: Any) -> None:
        try:
            workload = with_saves(read_workload(folder), saves)
            runs = read_runs(runs_csv, workload)
            if Pool._meta.db_table not in connection.introspection.table_names():
                call_command("migrate", verbosity=0)
            pool, period = load_schedule(workload=workload, runs=runs)
        except (InputError, Refused) as error:
            raise CommandError(error) from error
        roll_up(pool)
        self._print(Report(pool, None, period))

    def _print(self, report: Report) -> None:
        figures, worst = report.figures, report.figures.worst_served
        self.stdout.write(f"{'GPU-hours':40}{'owed':>14}{'delivered':>14}")
        for each in figures.deliveries:
            self.stdout.write(f"{each.account.path:40}{each.owed / HOUR:14.2f}{each.delivered / HOUR:14.2f}")
        self.stdout.write("")
        for name, value in (
            ("delivered_pct", figures.impact),
            ("worst_account_pct", worst and worst.percent),
            ("thrown_away_pct", figures.thrown_away_share),
        ):
            self.stdout.write(f"{name:32}{value and round(value, 2)}")
        self.stdout.write(f"\nWith the portal started: {settings.PORTAL_URL}{report.get_absolute_url()}")
