import os
from argparse import ArgumentParser
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from textwrap import fill
from typing import Any

from django.core.management.base import BaseCommand, CommandError
from rich.console import Console
from rich.progress import Progress, TimeElapsedColumn

from gpuportal.core.lib.tables import InputError
from scheduling.simulator.figures import Result, measure
from scheduling.simulator.files.reading import FILES, SAVES, cautions, read_workload
from scheduling.simulator.files.writing import write_runs
from scheduling.simulator.futures import EVERYBODY_SAVES, Future, futures, with_saves
from scheduling.simulator.replay import POLICIES, replay
from scheduling.simulator.report import render_report
from scheduling.simulator.summary import describe, explain_futures, figures_table
from scheduling.simulator.workload import Workload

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
        parser.add_argument(
            "--saves", choices=SAVES, help="replaces every job's saves; unknown replays never and notice"
        )
        parser.add_argument("--runs-out", type=Path, metavar="CSV", help="write the runs of --policy here")
        parser.add_argument("--report", type=Path, metavar="HTML", help="write a report with charts here")

    def handle(
        self,
        folder: Path,
        policy: str,
        compare: bool,
        runs_out: Path | None,
        report: Path | None,
        **options: Any,
    ) -> None:
        try:
            workload = with_saves(read_workload(folder), options["saves"])
        except InputError as error:
            raise CommandError(error) from error
        _check_outputs([path for path in (runs_out, report) if path], folder)
        for caution in cautions(workload):
            self.stderr.write(caution, self.style.WARNING)

        results = _replay_each(futures(workload, POLICIES if compare else [policy]))
        self._print(workload, results)
        if runs_out:
            written = policy if policy in results else EVERYBODY_SAVES
            with _writing(runs_out):
                write_runs(results[written].runs, runs_out)
            if written != policy:
                self.stdout.write(f"{runs_out} has the runs of {written}. --saves never writes the others.")
        if report:
            with _writing(report):
                report.write_text(render_report(folder.resolve().name, workload, results), encoding="utf-8")

    def _print(self, workload: Workload, results: Mapping[str, Result]) -> None:
        console = Console(force_terminal=self.stdout.isatty(), highlight=False)
        with console.capture() as table:
            console.print(figures_table(results))
        self.stdout.write(f"{describe(workload)}\n\n")
        if explanation := explain_futures(workload, results):
            self.stdout.write(f"{fill(explanation, console.width)}\n\n")
        self.stdout.write(table.get())
        for policy, result in results.items():
            for fault in result.faults[:MOST_FAULTS_SHOWN]:
                self.stderr.write(f"{policy} broke a rule: {fault}")


def _replay_each(named: Mapping[str, Future]) -> dict[str, Result]:
    console = Console(stderr=True)
    columns = *Progress.get_default_columns(), TimeElapsedColumn()
    with Progress(*columns, console=console, transient=True, disable=not console.is_terminal) as progress:

        def replay_one(name: str, policy: str, workload: Workload) -> Result:
            bar = progress.add_task(f"Replaying {name}", total=workload.until_s)
            runs = replay(workload, policy, on_progress=lambda time: progress.update(bar, completed=time))
            return measure(workload, runs)

        return {name: replay_one(name, *future) for name, future in named.items()}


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
