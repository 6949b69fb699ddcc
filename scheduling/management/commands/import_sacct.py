import sqlite3
from argparse import ArgumentParser, ArgumentTypeError
from pathlib import Path
from typing import Any
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from django.conf import settings
from django.core.management.base import BaseCommand, CommandError
from django.db import connection

from gpuportal.core.errors import Refused
from gpuportal.core.lib.amounts import format_hours
from gpuportal.core.lib.plurals import counted
from gpuportal.core.lib.tables import InputError
from scheduling.models import Cluster
from scheduling.sacct.jobs import NO_GPU
from scheduling.sacct.reading import History, listed, read_history
from scheduling.sacct.workload import write_as_workload
from scheduling.services.past.past_use import import_past_use
from scheduling.simulator.files.reading import FILES


class Command(BaseCommand):
    help = "Loads the output of `sacct` as past use, charging no budget, or writes it as a workload."
    requires_system_checks = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "file", type=Path, metavar="FILE", help="with JobID, User, Start, End and AllocTRES"
        )
        target = parser.add_mutually_exclusive_group()
        target.add_argument("--cluster", metavar="NAME", help="whose history it is, if there are several")
        target.add_argument("--workload", type=Path, metavar="DIR", help="write a workload for `simulate`")
        parser.add_argument(
            "--from-cluster",
            metavar="NAME",
            action="append",
            default=[],
            help="only this Slurm cluster's jobs",
        )
        parser.add_argument("--partition", action="append", default=[], help="only its jobs; can be repeated")
        parser.add_argument(
            "--time-zone", type=_zone, default=settings.TIME_ZONE, help="the portal's by default"
        )
        parser.add_argument("--gpus", type=_count, help="the size of the workload's cluster")
        parser.add_argument("--gpus-per-node", type=_count, help="the size of its nodes")

    def handle(self, file: Path, cluster: str | None, workload: Path | None, **options: Any) -> None:
        sizes = {name: options[name] for name in ("gpus", "gpus_per_node")}
        if any(sizes.values()) and not workload:
            raise CommandError("--gpus and --gpus-per-node go with --workload.")
        target = workload or _cluster_named(cluster)
        try:
            history = read_history(
                file,
                zone=options["time_zone"],
                partitions=options["partition"],
                clusters=options["from_cluster"],
                likely_cluster="" if isinstance(target, Path) else target.name,
            )
            if not history.runs:
                self._explain(history)
                hint = " Is gres/gpu in AccountingStorageTRES?" if NO_GPU in history.skipped else ""
                raise CommandError(f"{file} has no ended GPU job.{hint}")
            if isinstance(target, Path):
                done = _write(history, target, **sizes)
            else:
                done = _load(history, target, is_picked=bool(options["from_cluster"]))
        except (InputError, Refused) as error:
            raise CommandError(error) from error
        except sqlite3.OperationalError as error:
            raise CommandError(f"Cannot keep the jobs in a temporary file: {error}. Set TMPDIR.") from error
        self.stdout.write(done)
        self._explain(history)

    def _explain(self, history: History) -> None:
        skipped = [f"{what}: {count:,}" for what, count in sorted(history.skipped.items())]
        for title, lines in (("Skipped", skipped), ("Assumed", history.assumed)):
            if lines:
                self.stdout.write("\n  ".join([f"\n{title}", *lines]))


def _load(history: History, cluster: Cluster, *, is_picked: bool) -> str:
    if not is_picked and len(names := [name for name in history.runs.clusters() if name]) > 1:
        raise CommandError(
            f"The file has jobs of several clusters: {listed(names)}. Pick one with --from-cluster."
        )
    added = import_past_use(actor=None, cluster=cluster, runs=history.runs)
    if known := len(history.runs) - added:
        history.skipped["jobs that were already recorded"] = known
    hours = format_hours(history.runs.gpu_seconds())
    return (
        f"Added {counted(added, 'job')} to the past use of {cluster}. The file's jobs used {hours} GPU-hours."
    )


def _write(history: History, folder: Path, **sizes: int | None) -> str:
    if taken := [name for name in FILES if (folder / name).exists()]:
        raise CommandError(f"{folder} already has a {taken[0]}. Choose another folder.")
    try:
        write_as_workload(history, folder, **sizes)
    except OSError as error:
        raise CommandError(f"Cannot write {folder}: {error.strerror}.") from error
    return f"Wrote {counted(len(history.runs), 'job')}. To replay: manage.py simulate {folder} --compare"


def _cluster_named(name: str | None) -> Cluster:
    is_set_up = Cluster._meta.db_table in connection.introspection.table_names()
    clusters = list(Cluster.objects.order_by("name")) if is_set_up else []
    if not clusters:
        raise CommandError("Add the cluster in the portal first, if only to watch it. --workload needs none.")
    on_slurm = [cluster for cluster in clusters if cluster.kind.has_sacct]
    chosen = [cluster for cluster in clusters if cluster.name == name] if name else on_slurm or clusters
    if len(chosen) != 1:
        raise CommandError(f"Give --cluster as one of {', '.join(map(str, clusters))}.")
    return chosen[0]


def _zone(name: str) -> ZoneInfo:
    try:
        return ZoneInfo(name)
    except (ZoneInfoNotFoundError, OSError):
        raise ArgumentTypeError(f"{name} is not a time zone such as Europe/Oslo") from None


def _count(text: str) -> int:
    if not text.isdecimal() or int(text) < 1:
        raise ArgumentTypeError(f"{text} is not a whole number above 0")
    return int(text)
