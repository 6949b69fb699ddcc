"""Blocked jobs cost the dispatcher nothing: no query more, and no row more."""

from collections import Counter
from contextlib import contextmanager

import pytest
from django.db import connection

from scheduling.backends.submissions import Intake
from scheduling.models import Dependency, Job

from .helpers import end, sweep_of

# Of each kind at least, and 10,000 in all.
MANY = 1000

pytestmark = pytest.mark.skipif(connection.vendor != "sqlite", reason="It counts SQLite's own instructions.")


@contextmanager
def counting_work():
    """SQLite's instructions by statement. It takes several to step over a row, even in an index."""
    work, current = Counter(), [""]

    def execute(run, sql, *rest):
        current[0] = sql
        work["queries"] += 1
        return run(sql, *rest)

    connection.connection.set_progress_handler(lambda: work.update(current), 1)
    try:
        with connection.execute_wrapper(execute):
            yield work
    finally:
        connection.connection.set_progress_handler(None, 1)


def work_of_cycles(lab, member):
    """Idle cycles, one in which another job is unblocked, and one in which a job of their parent ends."""
    other = lab.start(lab.alice)
    lab.submit(lab.alice, after=[str(other.pk)])
    lab.wait("1s")
    with counting_work() as work:
        lab.full_cycle()
        end(lab, other)
        end(lab, member)
        lab.dispatch()
        lab.dispatch()
    return work


def test_a_cycle_reads_no_blocked_job(lab):
    lab.fund_halves()
    lab.cluster.intake = Intake([])
    parents, members = sweep_of(lab, 3)
    sweep_of(lab, 2, max_running=1)
    lab.dispatch()
    few = work_of_cycles(lab, members[0])

    sweep_of(lab, MANY, after=[str(parents.ref)])
    sweep_of(lab, MANY, max_running=1)
    blocked = {"wait_kind": "parent", "after": [str(parents.ref)], "command": "x", "grace_s": 60}
    singles = [Job(owner=lab.bob, project=lab.vision, pool=lab.pool, **blocked) for _ in range(8 * MANY)]
    Dependency.objects.bulk_create(
        Dependency(job=job, parent_sweep=parents, takes_any_end=False)
        for job in Job.objects.bulk_create(singles)
    )
    lab.dispatch()
    many = work_of_cycles(lab, members[1])

    assert many["queries"] <= few["queries"]
    heavy = [sql[sql.find(" FROM ") :] for sql, count in (many - few).items() if count >= MANY]
    assert not heavy, "\n".join(heavy)
