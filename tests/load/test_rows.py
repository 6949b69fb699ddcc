"""Rows are kept from one cycle to the next, and must never hide a change."""

from gpuportal.core import clock
from scheduling.models import Job, Node
from scheduling.selectors.rows import node_rows
from scheduling.selectors.snapshots import AVOIDANCE, take_snapshot
from scheduling.services import jobs
from tests.lab import HOUR


def waiting(lab):
    return take_snapshot(lab.pool, clock.now()).waiting


def test_only_the_job_that_changed_is_made_again(lab):
    _, second = lab.submit(lab.alice), lab.submit(lab.alice)
    before = waiting(lab)

    jobs.change_job(actor=lab.alice, job=second, priority=3)
    after = waiting(lab)

    assert after[0] is before[0]
    assert (before[1].priority, after[1].priority) == (0, 3)


def test_a_kept_job_follows_its_pools_settings(lab):
    lab.submit(lab.alice, slice=None)
    before = waiting(lab)

    lab.configure(default_limit_s=5 * HOUR)

    assert [each.slice_s for each in (*before, *waiting(lab))] == [72 * HOUR, 5 * HOUR]


def test_a_kept_job_stops_avoiding_a_node_with_time_alone(lab):
    job, node = lab.submit(lab.alice), Node.objects.earliest("id")
    Job.objects.filter(pk=job.pk).update(avoided_nodes=[node.name], requeued_at=clock.now())
    assert waiting(lab)[0].excluded_nodes == {node.pk}

    lab.sleep(f"{AVOIDANCE.seconds}s")

    assert waiting(lab)[0].excluded_nodes == set()


def test_a_row_follows_its_json_and_its_related_model(lab):
    assert node_rows(lab.pool.pk)[0].cluster.takes_orders

    Node.objects.update(labels=["new"])
    lab.pool.clusters.update(error="No answer")

    row = node_rows(lab.pool.pk)[0]
    assert (row.labels, row.cluster.takes_orders) == (["new"], False)
