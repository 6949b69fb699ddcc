"""A history's runs. They are kept in a temporary database, so that memory does not grow with their number."""

import sqlite3
import weakref
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from datetime import UTC, datetime
from itertools import accumulate
from typing import Any

from scheduling.backends.slurm.reading import fields


@dataclass(frozen=True, slots=True)
class PastRun:
    """A job that was requeued has one for each time that it ran."""

    job_id: str
    raw_id: str
    user: str
    account: str
    gpus: int
    nodes: tuple[str, ...]
    node_count: int
    submitted_at: datetime
    started_at: datetime
    # Earlier than Slurm's by the time for which it was suspended. sacct does not say when that was.
    ended_at: datetime
    time_limit_s: int | None
    was_suspended: bool = False
    cluster: str = ""
    # Only a file with the column State can tell.
    was_preempted: bool = field(default=False, compare=False)

    @property
    def length_s(self) -> int:
        return int((self.ended_at - self.started_at).total_seconds())


def temporary_database() -> sqlite3.Connection:
    """SQLite keeps a few megabytes of it in memory, and the rest in a file that has no name."""
    return sqlite3.connect("")


class PastRuns:
    """In the order in which they were submitted."""

    _ORDER = "submitted, started, job_id, rowid"

    def __init__(self, runs: Iterable[PastRun] = ()) -> None:
        self._db = temporary_database()
        weakref.finalize(self, self._db.close)
        self._db.execute(
            "CREATE TABLE runs (job_id, raw_id, user, account, gpus, nodes, node_count, "
            "submitted, started, ended, time_limit_s, was_suspended, cluster, was_preempted)"
        )
        self._db.executemany("INSERT INTO runs VALUES (?,?,?,?,?,?,?,?,?,?,?,?,?,?)", map(_stored, runs))

    def __len__(self) -> int:
        return self._value("SELECT count(*) FROM runs")

    def __iter__(self) -> Iterator[PastRun]:
        return (run for run, _ in self.numbered())

    def numbered(self) -> Iterator[tuple[PastRun, int]]:
        """Each with its number among the runs of its job, from 1."""
        number = f"row_number() OVER (PARTITION BY job_id ORDER BY {self._ORDER})"
        for *stored, count in self._db.execute(f"SELECT *, {number} FROM runs ORDER BY {self._ORDER}"):
            yield _run(*stored), count

    def gpu_seconds(self) -> int:
        return round(self._value("SELECT total(gpus * (ended - started)) FROM runs"))

    def gpu_seconds_by_account(self) -> dict[tuple[str, str], int]:
        """By account, and for runs without one by user."""
        user = "CASE account WHEN '' THEN user ELSE '' END"
        query = f"SELECT account, {user}, sum(gpus * (ended - started)) FROM runs GROUP BY 1, 2"
        return {(account, user): used for account, user, used in self._db.execute(query)}

    def count_without_account(self) -> int:
        return self._value("SELECT count(*) FROM runs WHERE account = ''")

    def span(self) -> tuple[datetime, datetime]:
        """From the first submission to the last end."""
        first, last = self._db.execute("SELECT min(submitted), max(ended) FROM runs").fetchone()
        return _moment(first), _moment(last)

    def users(self) -> set[str]:
        return {user for (user,) in self._db.execute("SELECT DISTINCT user FROM runs")}

    def submission_of_last(self, count: int) -> datetime:
        """When the first of the newest `count` was submitted."""
        newest = "SELECT submitted FROM runs ORDER BY submitted DESC LIMIT ?"
        return _moment(self._db.execute(f"SELECT min(submitted) FROM ({newest})", [count]).fetchone()[0])

    def most_gpus_on_a_node(self) -> int:
        return self._value("SELECT max((gpus + node_count - 1) / node_count) FROM runs")

    def most_gpus_at_once(self) -> int:
        """A job that was suspended may have made room for another at any time, so it counts alone."""
        changes = self._db.execute(
            "SELECT started, gpus FROM runs WHERE NOT was_suspended "
            "UNION ALL SELECT ended, -gpus FROM runs WHERE NOT was_suspended ORDER BY 1, 2"
        )
        peak = max(accumulate(gpus for _, gpus in changes), default=0)
        return max(peak, self._value("SELECT max(gpus) FROM runs"))

    def clusters(self) -> list[str]:
        return [name for (name,) in self._db.execute("SELECT DISTINCT cluster FROM runs ORDER BY 1")]

    # Each of these returns how many runs it dropped.

    def drop_cluster(self, name: str) -> int:
        return self._drop("cluster = ?", name)

    def drop_repeats(self) -> int:
        """A job cannot run twice at once. The times of two exports need not agree to the second."""
        earlier_end = (
            "max(ended) OVER (PARTITION BY cluster, job_id, user ORDER BY started, ended DESC, rowid "
            "ROWS BETWEEN UNBOUNDED PRECEDING AND 1 PRECEDING)"
        )
        ends = f"SELECT rowid AS id, started, {earlier_end} AS earlier_end FROM runs"
        return self._drop(f"rowid IN (SELECT id FROM ({ends}) WHERE started < earlier_end)")

    def drop_older(self, *, submitted_from: datetime, most: int) -> int:
        newest = "SELECT rowid FROM runs WHERE submitted >= ? ORDER BY submitted DESC, started DESC LIMIT ?"
        return self._drop(f"rowid NOT IN ({newest})", submitted_from.timestamp(), most)

    def _drop(self, condition: str, *values: object) -> int:
        return self._db.execute(f"DELETE FROM runs WHERE {condition}", values).rowcount

    def _value(self, query: str) -> int:
        return self._db.execute(query).fetchone()[0]


def _stored(run: PastRun) -> tuple[object, ...]:
    times = (int(moment.timestamp()) for moment in (run.submitted_at, run.started_at, run.ended_at))
    held = run.gpus, ",".join(run.nodes), run.node_count
    rest = run.time_limit_s, run.was_suspended, run.cluster, run.was_preempted
    return run.job_id, run.raw_id, run.user, run.account, *held, *times, *rest


def _run(job_id: str, raw_id: str, user: str, account: str, gpus: int, nodes: str, *stored: Any) -> PastRun:
    node_count, submitted, started, ended, time_limit_s, was_suspended, cluster, was_preempted = stored
    return PastRun(
        job_id=job_id,
        raw_id=raw_id,
        user=user,
        account=account,
        gpus=gpus,
        nodes=tuple(fields.words(nodes)),
        node_count=node_count,
        submitted_at=_moment(submitted),
        started_at=_moment(started),
        ended_at=_moment(ended),
        time_limit_s=time_limit_s,
        was_suspended=bool(was_suspended),
        cluster=cluster,
        was_preempted=bool(was_preempted),
    )


def _moment(seconds: int) -> datetime:
    return datetime.fromtimestamp(seconds, UTC)
