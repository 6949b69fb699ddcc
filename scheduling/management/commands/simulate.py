import os
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from gpuportal.tables import InputError
from scheduling.simulator.figures import Result, measure
from scheduling.simulator.reading import FILES, cautions, read_workload
from scheduling.simulator.replay import POLICIES, replay
from scheduling.simulator.report import render_report
from scheduling.simulator.summary import describe, figures_table
from scheduling.simulator.workload import Workload
from scheduling.simulator.writing import write_runs

MOST_FAULTS_SHOWN = 10


class Command(BaseCommand):
    help = "Replays a workload through the planner, and prints how well it went. Needs no database."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "folder", type=Path, metavar="WORKLOAD_DIR", help="holds jobs.csv, budgets.csv and cluster.json"
        )
        parser.add_argument("--policy", choices=POLICIES, default="fairshare", help="default: fairshare")
        parser.add_argument("--compare", action="store_true", help="replay every policy, side by side")
        parser.add_argument("--runs-out", type=Path, metavar="CSV", help="write the runs of --policy here")
        parser.add_argument("--report", type=Path, metavar="HTML", help="write a report with charts here")

    def handle(
        self, folder: Path, policy: str, compare: bool, runs_out: Path | None, report: Path | None, **_: Any
    ) -> None:
        try:
            workload = read_workload(folder)
        except InputError as error:
            raise CommandError(error) from error
        _check_outputs([path for path in (runs_out, report) if path], folder)
        for caution in cautions(workload):
            self.stderr.write(caution, self.style.WARNING)

        results = _replay_each(workload, POLICIES if compare else [policy])
        self._print(workload, results)
        if runs_out:
            with _writing(runs_out):
                write_runs(results[policy].runs, runs_out)
        if report:
            with _writing(report):
                report.write_text(render_report(folder.resolve().name, workload, results), encoding="utf-8")

    def _print(self, workload: Workload, results: Mapping[str, Result]) -> None:
        console = Console(force_terminal=self.stdout.isatty(), highlight=False)
        with console.capture() as table:
            console.print(figures_table(results))
        self.stdout.write(f"{describe(workload)}\n\n")
        self.stdout.write(table.get())
        for policy, result in results.items():
            for fault in result.faults[:MOST_FAULTS_SHOWN]:
                self.stderr.write(f"{policy} broke a rule: {fault}")


def _replay_each(workload: Workload, policies: Iterable[str]) -> dict[str, Result]:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:

        def replay_one(policy: str) -> Result:
            bar = progress.add_task(f"Replaying {policy}", total=workload.until_s)
            runs = replay(workload, policy, on_progress=lambda time: progress.update(bar, completed=time))
            return measure(workload, runs)

        return {policy: replay_one(policy) for policy in policies}


def _check_outputs(paths: Iterable[Path], folder: Path) -> None:
    """A replay takes minutes, so a path that cannot be written is refused before it."""
    taken = {(folder / name).resolve(): "the workload" for name in FILES}
    for path in paths:
        with _writing(path):
            if use := taken.get(path.resolve()):
                raise CommandError(f"Cannot write {path}: it would overwrite {use}.")
            taken[path.resolve()] = "the other output"
            is_new = not os.path.lexists(path)
            path.open("a").close()
            if is_new:
                path.unlink()


@contextmanager
def _writing(path: Path) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        raise CommandError(f"Cannot write {path}: {error.strerror}.") from error
