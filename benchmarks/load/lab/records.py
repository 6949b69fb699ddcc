"""What a lab gathers beside its runs: samples, flags, outages, outside work, audit events and news."""

import random

from gpuportal.core.models import AuditEvent, Notification
from metrics.collector.batch import SAMPLE_EVERY_S, GpuSample, Process
from metrics.models import AllocationActivity, Flag, NodeHour, NodeSample, RunActivity
from metrics.models.samples import pack
from scheduling.models import Cluster, NodeState, OutsideRun

from .size import GPUS_PER_NODE, NOW, PAST
from .sql import execute, insert

KINDS_OF_SAMPLE = 50
IDLE_PERCENT = "pg_temp.dice(id, 2, 30)"


def add_records(cluster: Cluster) -> None:
    _add_activity(cluster)
    _add_samples()
    _add_outages()
    _add_outside_work(cluster)
    _add_trail()


def _add_activity(cluster: Cluster) -> None:
    end = f"coalesce(ended_at, '{NOW}')"
    held = f"gpus * extract(epoch FROM least({end}, day + interval '1 day') - greatest(started_at, day))"
    insert(
        RunActivity,
        f"turn, generate_series(date_trunc('day', started_at), {end}, '1 day') day",
        run="id",
        day="day",
        busy_gpu_seconds=f"{held} * (100 - {IDLE_PERCENT}) / 100",
        idle_gpu_seconds=f"{held} * {IDLE_PERCENT} / 100",
    )
    paid = f"gpus * extract(epoch FROM coalesce(ends_at, '{NOW}') - starts_at)"
    insert(
        AllocationActivity,
        "budgets_fundedinterval GROUP BY allocation_id, lineage",
        allocation="allocation_id",
        lineage="lineage",
        sampled_gpu_seconds=f"sum({paid})",
        idle_gpu_seconds=f"sum({paid} * {IDLE_PERCENT} / 100)",
    )
    insert(
        Flag,
        "turn WHERE mod(id, 50) = 0",
        kind="'underused'",
        cluster=cluster.pk,
        run="id",
        idle_gpus=1,
        since="started_at",
        raised_at="started_at",
        cleared_at="ended_at",
    )


def _add_samples() -> None:
    """The last hour's samples, and the means of two days before it."""
    chance = random.Random(0)
    execute("CREATE TEMP TABLE sample (kind int, packed text)")
    for kind in range(KINDS_OF_SAMPLE):
        usual, processes = chance.choice([0, 30, 60, 90, 90, 90]), [Process(4242, "person1", "python")]
        gpus = [
            GpuSample(index, usual + chance.randrange(9), 60_000, 81_559, 500, 61, processes=processes)
            for index in range(GPUS_PER_NODE)
        ]
        execute("INSERT INTO sample VALUES (%s, %s)", kind, pack(gpus))

    def every(step: str, *, first: str, last: str) -> str:
        start, end = (f"timestamptz '{NOW}' - interval '{ago}'" for ago in (first, last))
        moments = f"generate_series({start}, {end}, '{step}')"
        return f"{moments} at, scheduling_node JOIN sample ON kind = mod(id, {KINDS_OF_SAMPLE}) ORDER BY at"

    columns = {"node": "id", "at": "at", "packed": "packed"}
    insert(NodeSample, every(f"{SAMPLE_EVERY_S} s", first="1 h", last="0 s"), digested="true", **columns)
    insert(NodeHour, every("1 h", first="50 h", last="2 h"), until="at + interval '59 min'", **columns)


def _add_outages() -> None:
    """Each node has been drained once, for some hours."""
    NodeState.objects.all().delete()
    insert(
        NodeState,
        f"""(SELECT id, timestamptz '{NOW}' - (9 + pg_temp.dice(id, 3, 2300)) * interval '1 h' AS drained
             FROM scheduling_node) node,
        LATERAL (VALUES (timestamptz '{NOW - PAST}', drained, ''),
            (drained, drained + interval '6 h', 'drained'),
            (drained + interval '6 h', NULL, '')) state (starts_at, ends_at, cause)""",
        node="id",
        starts_at="starts_at",
        ends_at="ends_at",
        installed_gpus=GPUS_PER_NODE,
        out_of_service_gpus=f"(cause <> '')::int * {GPUS_PER_NODE}",
        cause="cause",
    )


def _add_outside_work(cluster: Cluster) -> None:
    """Now and then, in the minute between two runs."""
    insert(
        OutsideRun,
        "turn JOIN scheduling_node node ON node.id = (placement -> 0 ->> 0)::int "
        "JOIN core_user person ON person.id = user_id WHERE mod(turn.id, 50) = 1 AND ended_at IS NOT NULL",
        cluster=cluster.pk,
        key="turn.id",
        name="'pid ' || turn.id",
        owner="unix_account",
        gpus=1,
        nodes="jsonb_build_array(node.name)",
        started_at="ended_at",
        ended_at="ended_at + interval '1 min'",
    )


def _add_trail() -> None:
    insert(
        AuditEvent,
        "scheduling_job job JOIN core_user person ON person.id = owner_id ORDER BY job.id",
        at="submitted_at",
        actor="owner_id",
        actor_name="username",
        action="'job.submit'",
        subject_type="'scheduling.job'",
        subject_id="job.id",
        subject_name="name",
        details="jsonb_build_object('gpus', gpus)",
    )
    insert(
        Notification,
        "turn WHERE mod(id, 5) = 0",
        recipient="user_id",
        kind="'job_idle'",
        text="'Job #' || job_id || ' leaves its GPUs idle.'",
        link="'/jobs/' || job_id || '/'",
        created_at="started_at",
        read_at=f"CASE WHEN started_at < timestamptz '{NOW}' - interval '3 days' THEN ended_at END",
    )
