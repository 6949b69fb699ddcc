from scheduling import tasks
from scheduling.models import Job
from scheduling.services import clusters
from tests.lab import state


def test_a_beat_dispatches_one_pool_itself_and_sends_a_message_for_each_other(lab, monkeypatch):
    options = {"virtual_nodes": 1, "virtual_gpus": 8}
    other = clusters.add_cluster(actor=lab.director, pool="l40", name="l40", backend="local", options=options)
    job, sent = lab.submit(lab.bob), []
    monkeypatch.setattr(tasks.dispatch_pool, "apply_async", lambda arguments, **_: sent.append(arguments))
    tasks.dispatch_all()
    assert (state(job), sent) == (Job.State.RUNNING, [(other.pool_id,)])
