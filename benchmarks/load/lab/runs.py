"""Past and live runs, with their jobs and charges.

The pool is cut into lanes of GPUs, and each lane has run one job after another. Its last run is live.
"""

from itertools import cycle

from django.core.management.color import no_style
from django.db import connection
from django.db.models import OuterRef, Subquery, Sum

from budgets.models import Allocation, FundedInterval, LedgerEntry, Pool
from scheduling.models import Demand, Gpu, Holding, Job, Run

from .size import GPUS_PER_NODE, NOW, PAST, Size
from .sql import execute, insert

# The GPUs of each lane, over and over. Every eight of them make a node.
LANES = [1, 1, 2, 4, 8, 1, 1, 1, 1, 2, 2, 4, 4, 8, 16, 1, 1, 2, 4, 8, 32]


def add_runs(size: Size, pool: Pool) -> None:
    """It leaves the temporary table `turn`, which has a row for each run."""
    _lay_out_turns(size, lanes=_lay_out_lanes())
    _add_jobs(pool)
    _add_runs(pool)
    _add_charges()
    for statement in connection.ops.sequence_reset_sql(no_style(), [Job, Run]):
        execute(statement)


def _lay_out_lanes() -> int:
    execute("CREATE TEMP TABLE lane (id serial, gpu_ids bigint[], placement jsonb)")
    left, lanes = list(Gpu.objects.order_by("node", "index").values_list("id", "node")), 0
    for width in cycle(LANES):
        taken, left = left[:width], left[width:]
        if not taken:
            break
        placement = [[node_id, min(len(taken), GPUS_PER_NODE)] for _, node_id in taken[::GPUS_PER_NODE]]
        execute("INSERT INTO lane VALUES (DEFAULT, %s, %s)", [gpu_id for gpu_id, _ in taken], str(placement))
        lanes += 1
    return lanes


def _lay_out_turns(size: Size, lanes: int) -> None:
    """One run in five is preempted, and the next one in its lane is the same job's second."""
    last = -(-size.past_runs // lanes)
    mean_s = int(PAST.total_seconds() / (last + 1))
    execute("CREATE FUNCTION pg_temp.dice(a bigint, b bigint, sides int) RETURNS int IMMUTABLE LANGUAGE sql "
            "AS 'SELECT mod(abs(hashint8(a * 100003 + b)::bigint), sides)::int'")  # fmt: skip
    execute(f"""
        CREATE TEMP TABLE turn AS
        WITH member AS (
            SELECT row_number() OVER (ORDER BY user_id) - 1 AS place, user_id, account_id, lineage
            FROM budgets_membership JOIN budgets_account account ON account.id = account_id WHERE is_project
        ), begun AS (
            SELECT lane.id AS lane, step, gpu_ids, placement, cardinality(gpu_ids) AS gpus,
                1 + (mod(step, 5) = 4)::int AS number,
                timestamptz '{NOW - PAST}'
                    + (step * {mean_s} + pg_temp.dice(lane.id, step, {mean_s - 600})) * interval '1 s'
                    AS started_at
            FROM lane, generate_series(0, {last}) step
        ), ended AS (
            SELECT *, row_number() OVER (ORDER BY started_at, lane) AS id,
                lead(started_at) OVER (PARTITION BY lane ORDER BY step) - interval '1 min' AS ended_at
            FROM begun
        )
        SELECT ended.*, user_id, account_id, lineage,
            min(id) OVER job AS job_id,
            min(started_at) OVER job - pg_temp.dice(step - number, lane, 3600) * interval '1 s'
                AS submitted_at,
            count(*) OVER job AS run_count,
            pg_temp.dice(step - number, -lane, 100) >= 15 AS funded,
            CASE number WHEN 1 THEN 0 ELSE extract(epoch FROM started_at - min(started_at) OVER job) - 60 END
                + coalesce(extract(epoch FROM ended_at - started_at), 0) AS ran_s
        FROM ended JOIN member ON place = pg_temp.dice(-lane, step - number, {size.people})
        WINDOW job AS (PARTITION BY lane, step - number)
        ORDER BY id
    """)
    execute("ANALYZE turn")


def _add_jobs(pool: Pool) -> None:
    last_runs = "turn WHERE number = run_count"
    insert(
        Job,
        f"{last_runs} ORDER BY job_id",
        id="job_id",
        key="'load-' || job_id",
        name="'train-' || pg_temp.dice(job_id, 1, 10000)",
        owner="user_id",
        project="account_id",
        pool=pool.pk,
        cluster=pool.clusters.get().pk,
        command="'python train.py --seed ' || job_id",
        gpus="gpus",
        slice_s=4 * 3600,
        grace_s=60,
        funded="funded",
        state="CASE WHEN ended_at IS NULL THEN 'running' ELSE 'finished' END",
        submitted_at="submitted_at",
        ended_at="ended_at",
        run_count="run_count",
        ran_s="ran_s",
    )
    insert(
        Demand,
        f"{last_runs} AND funded",
        job="job_id",
        lineage="lineage",
        gpus="gpus",
        starts_at="submitted_at",
        ends_at="ended_at",
    )


def _add_runs(pool: Pool) -> None:
    def if_preempted(value: str, otherwise: str = "NULL") -> str:
        return f"CASE WHEN number < run_count THEN {value} ELSE {otherwise} END"

    insert(
        Run,
        "turn",
        id="id",
        job="job_id",
        number="number",
        key="'load-' || job_id || '-' || number",
        cluster=pool.clusters.get().pk,
        placement="placement",
        started_at="started_at",
        slice_ends_at="started_at + funded::int * interval '4 h'",
        funded="funded",
        launched="true",
        stop=if_preempted("'preemption'", "''"),
        noticed_at=if_preempted("ended_at - interval '1 min'"),
        kill_at=if_preempted("ended_at"),
        ended_at="ended_at",
        outcome=if_preempted("'preempted'", "CASE WHEN ended_at IS NULL THEN '' ELSE 'finished' END"),
    )
    insert(Holding, "turn, unnest(gpu_ids) gpu_id", run="id", gpu="gpu_id", released="ended_at IS NOT NULL")


def _add_charges() -> None:
    """A run that spans the turn of the quarter has an interval in each."""
    insert(
        FundedInterval,
        "turn JOIN budgets_allocation payer USING (account_id) WHERE funded AND started_at < payer.ends_at "
        f"AND coalesce(ended_at, '{NOW}') > payer.starts_at ORDER BY turn.id",
        allocation="payer.id",
        run_id="turn.id",
        user="user_id",
        lineage="lineage",
        gpus="gpus",
        starts_at="greatest(started_at, payer.starts_at)",
        ends_at="CASE WHEN ended_at IS NOT NULL THEN least(ended_at, payer.ends_at) END",
        slice_ends_at="started_at + interval '4 h'",
        grace_s=60,
    )
    insert(
        LedgerEntry,
        "budgets_fundedinterval WHERE ends_at IS NOT NULL ORDER BY ends_at",
        allocation="allocation_id",
        kind="'charge'",
        gpu_seconds="-gpus * extract(epoch FROM ends_at - starts_at)",
        at="ends_at",
        run_id="run_id",
    )
    charges = LedgerEntry.objects.filter(allocation=OuterRef("pk"), kind="charge").values("allocation")
    Allocation.objects.filter(account__is_project=True).update(
        charged=Subquery(charges.annotate(total=-Sum("gpu_seconds")).values("total"))
    )
