"""Reads a workload's folder: jobs.csv, budgets.csv, cluster.json and perhaps bookings.csv."""

import json
from collections.abc import Container, Iterable
from math import isclose
from pathlib import Path

from gpuportal.core.lib.tables import InputError, Row, quoted, read_file, read_table
from scheduling.planner.snapshot import DAY, HOUR
from scheduling.simulator.paths import lineage
from scheduling.simulator.workload import Workload, WorkloadBooking, WorkloadJob

MOST_MEGABYTES = 64
MOST_JOBS = 500_000
MOST_ACCOUNTS = 10_000
MOST_BOOKINGS = 200
MOST_LEVELS = 16
MOST_GPUS = 1_000_000
MOST_PRIORITY = 1000
LONGEST_SLICE_S = 72 * HOUR
LONGEST_TIME_S = 3660 * DAY
CLUSTER_LIMITS = {"nodes": 10_000, "gpus_per_node": 128, "until_s": 366 * DAY}

FILES = ("jobs.csv", "budgets.csv", "cluster.json", "bookings.csv")
JOB_COLUMNS = ("job", "submit_s", "duration_s", "gpus", "account", "user", "slice_s")
OPTIONAL_JOB_COLUMNS = ("priority", "limit_s", "saves")
SAVES = ("notice", "never", "unknown")
BUDGET_COLUMNS = ("account", "gpus")
BOOKING_COLUMNS = ("account", "gpus", "start_s", "end_s")
WHOLE_NODES = "whole_nodes"
NAMES_OF_A_TOTAL = ("total", "totals", "grand total", "sum", "all")


def read_workload(folder: Path) -> Workload:
    """Raises `InputError` at the first thing that is wrong."""
    if not folder.is_dir():
        raise InputError(str(folder), "this is not a folder with jobs.csv, budgets.csv and cluster.json.")
    tree = _Tree()
    cluster = _read_cluster(folder / "cluster.json")
    weights = _read_weights(folder / "budgets.csv", tree)
    jobs = _read_jobs(folder / "jobs.csv", tree)
    if all(job.submit_s >= cluster["until_s"] for job in jobs):
        cause = f"it has no job whose submit_s is below until_s, which is {cluster['until_s']:,}."
        raise InputError(str(folder / "jobs.csv"), f"{cause} Times are seconds from the replay's start.")
    projects = {*weights, *(job.account for job in jobs)}
    gpus = cluster["nodes"] * cluster["gpus_per_node"]
    bookings = _read_bookings(folder / "bookings.csv", tree, projects, gpus)
    return Workload(jobs, weights, bookings=tuple(bookings), **cluster)


def cautions(workload: Workload) -> list[str]:
    """What can be replayed, but may not be what its author meant."""
    capacity, jobs = workload.nodes * workload.gpus_per_node, workload.jobs
    found = [
        _listed(
            "Projects that are not in budgets.csv have weight 0",
            (job.account for job in jobs if job.account not in workload.weights),
        ),
        _listed(
            f"Jobs that need more than the cluster's {capacity:,} GPUs wait for ever",
            (job.name for job in jobs if job.gpus > capacity),
        ),
        _listed(
            "Jobs that work for longer than their limit_s are given the time that they need",
            (job.name for job in jobs if job.limit_s and job.limit_s < job.duration_s),
        ),
        _listed(
            "Jobs submitted at or after until_s are left out",
            (job.name for job in jobs if job.submit_s >= workload.until_s),
        ),
    ]
    # Weights that were rounded may add up to a little over.
    if (total := sum(workload.weights.values())) >= capacity + 1:
        found.append(
            f"The weights add up to {total:,.0f} GPUs, but the cluster has {capacity:,}, "
            "so each shrinks in proportion."
        )
    return [caution for caution in found if caution]


def _listed(caution: str, names: Iterable[str], shown: int = 3) -> str:
    distinct = list(dict.fromkeys(names))
    more = f" and {len(distinct) - shown:,} more" if len(distinct) > shown else ""
    return f"{caution}: {', '.join(distinct[:shown])}{more}." if distinct else ""


class _Tree:
    """The accounts that the files have named so far."""

    def __init__(self) -> None:
        self._projects: set[str] = set()
        self._a_project_below: dict[str, str] = {}

    def project_of(self, row: Row) -> str:
        written = row.text("account")
        if written in self._projects:
            return written
        parts = [part.strip() for part in written.split("/")]
        if not all(parts):
            raise row.error(f"account {quoted(written)} has an empty level. Write it like lab/team.")
        if len(parts) > MOST_LEVELS:
            raise row.error(f"account has {len(parts)} levels, and the limit is {MOST_LEVELS}.")
        project = "/".join(parts)
        self._add(project, row)
        return project

    def _add(self, project: str, row: Row) -> None:
        *parents, _ = lineage(project)
        clashes = [(parent, project) for parent in parents if parent in self._projects]
        if project in self._a_project_below:
            clashes.append((project, self._a_project_below[project]))
        if clashes:
            parent, child = clashes[0]
            raise row.error(
                f"{quoted(parent)} is both a project and the parent of {quoted(child)}. Only projects have "
                f"jobs and weights, so remove its own or move them to, say, {quoted(parent + '/main')}."
            )
        self._projects.add(project)
        self._a_project_below |= dict.fromkeys(parents, project)
        if len(self._projects) + len(self._a_project_below) > MOST_ACCOUNTS:
            raise row.error(f"the tree has more than the limit of {MOST_ACCOUNTS:,} accounts.")


def _read_cluster(path: Path) -> dict[str, int]:
    name = str(path)
    text = read_file(path, most_megabytes=1)
    try:
        # Objects stay lists of pairs, so that a repeated key is seen. Floats hold any size of number.
        pairs = json.loads(text, object_pairs_hook=tuple, parse_int=float)
    except json.JSONDecodeError as error:
        raise InputError(name, f"this is not JSON: {error.msg}.", error.lineno) from None
    except RecursionError:
        raise InputError(name, "it is nested too deeply.") from None
    if not isinstance(pairs, tuple):
        raise InputError(name, f"it must be one object with the keys {', '.join(CLUSTER_LIMITS)}.")

    cluster = {}
    for key, most in CLUSTER_LIMITS.items():
        values = [value for written, value in pairs if written.strip().casefold() == key]
        if len(values) != 1:
            raise InputError(name, f"{key} is given twice." if values else f"{key} is missing.")
        value = values[0]
        if not isinstance(value, float):
            raise InputError(name, f"{key} must be a number without quotes, not {quoted(value)}.")
        if not (value.is_integer() and 1 <= value <= most):
            raise InputError(name, f"{key} must be a whole number from 1 to {most:,}, not {value:.12g}.")
        cluster[key] = int(value)
    return cluster


def _read_weights(path: Path, tree: _Tree) -> dict[str, float]:
    weights: dict[str, float] = {}
    lines: dict[str, int] = {}
    for row in read_table(_text(path), str(path), BUDGET_COLUMNS, most_rows=MOST_ACCOUNTS):
        project = tree.project_of(row)
        _refuse_repeat(row, "account", project, lines)
        weight = float(row.number("gpus", least=0, most=MOST_GPUS))
        if project.casefold() in NAMES_OF_A_TOTAL and isclose(weight, sum(weights.values()), rel_tol=0.01):
            raise row.error(f"{quoted(project)} is the sum of the rows above, not a project. Remove it.")
        weights[project] = weight
    return weights


def _read_jobs(path: Path, tree: _Tree) -> list[WorkloadJob]:
    jobs = []
    lines: dict[str, int] = {}
    rows = read_table(_text(path), str(path), JOB_COLUMNS, optional=OPTIONAL_JOB_COLUMNS, most_rows=MOST_JOBS)
    for row in rows:
        saves = _saves(row)
        job = WorkloadJob(
            name=row.text("job"),
            submit_s=row.whole_number("submit_s", least=0, most=LONGEST_TIME_S),
            duration_s=row.whole_number("duration_s", least=0, most=LONGEST_TIME_S),
            gpus=row.whole_number("gpus", least=1, most=MOST_GPUS),
            account=tree.project_of(row),
            user=row.text("user"),
            slice_s=row.whole_number("slice_s", least=0, most=LONGEST_SLICE_S),
            priority=_priority(row),
            limit_s=_limit_s(row),
            saves=saves != "never",
            saves_is_known=saves != "unknown",
        )
        _refuse_repeat(row, "job", job.name, lines)
        jobs.append(job)
    return jobs


def _read_bookings(path: Path, tree: _Tree, projects: Container[str], gpus: int) -> list[WorkloadBooking]:
    if not path.exists():
        return []
    bookings: list[WorkloadBooking] = []
    rows = read_table(
        _text(path), str(path), BOOKING_COLUMNS, optional=[WHOLE_NODES], most_rows=MOST_BOOKINGS
    )
    for row in rows:
        booking = WorkloadBooking(
            account=tree.project_of(row),
            gpus=row.whole_number("gpus", least=1, most=gpus),
            start_s=row.whole_number("start_s", least=0, most=LONGEST_TIME_S),
            end_s=row.whole_number("end_s", least=0, most=LONGEST_TIME_S),
            whole_nodes=row.has(WHOLE_NODES) and bool(row.whole_number(WHOLE_NODES, least=0, most=1)),
        )
        if booking.account not in projects:
            raise row.error(f"account {quoted(booking.account)} is in neither budgets.csv nor jobs.csv.")
        if booking.end_s <= booking.start_s:
            raise row.error("end_s must be after start_s.")
        bookings.append(booking)
        for time in {each.start_s for each in bookings if booking.start_s <= each.start_s < booking.end_s}:
            if (booked := sum(each.gpus for each in bookings if each.start_s <= time < each.end_s)) > gpus:
                raise row.error(f"{booked:,} GPUs are booked at {time:,} s, and the cluster has {gpus:,}.")
    return bookings


def _priority(row: Row) -> int:
    return (
        row.whole_number("priority", least=-MOST_PRIORITY, most=MOST_PRIORITY) if row.has("priority") else 0
    )


def _limit_s(row: Row) -> int | None:
    return (row.has("limit_s") and row.whole_number("limit_s", least=0, most=LONGEST_TIME_S)) or None


def _saves(row: Row) -> str:
    written = row.text("saves") if row.has("saves") else "notice"
    if written.casefold() not in SAVES:
        raise row.error(f"saves is {quoted(written)}. Write notice, never or unknown.")
    return written.casefold()


def _refuse_repeat(row: Row, column: str, name: str, lines: dict[str, int]) -> None:
    if (first := lines.setdefault(name, row.line)) != row.line:
        raise row.error(f"{column} {quoted(name)} is already on line {first}.")


def _text(path: Path) -> str:
    return read_file(path, most_megabytes=MOST_MEGABYTES)
