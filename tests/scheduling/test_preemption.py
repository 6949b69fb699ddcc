"""The rules, live: from stored rows through the planner to the backend and back."""

from datetime import timedelta

import pytest

from gpuportal.core import clock
from scheduling.explanations.run_history import summarise_runs
from scheduling.explanations.waiting import waits_of
from scheduling.models import Node, Reservation
from scheduling.services.repairs import nodes
from tests.lab import HOUR, MORNING, charged, last_run, news, state


def why_it_waits(job):
    job.refresh_from_db()
    return waits_of([job])[job.pk].sentence


@pytest.fixture
def hog(lab):
    """bob holds the whole pool, twice his share, with a slice of an hour."""
    lab.fund_halves()
    return lab.start(lab.bob, gpus=16, notice_signal="SIGUSR1")


def test_a_better_claim_waits_for_the_slice_and_then_gets_its_turn(lab, hog):
    claim = lab.submit(lab.alice, gpus=8)
    lab.wait("59m 59s")
    assert lab.cluster.notices == {}
    assert f"after the slice of bob’s job #{hog.pk} ends at 10:00:00" in why_it_waits(claim)

    lab.wait("1s")
    [notice] = lab.cluster.notices.values()
    assert (notice.signal, notice.kill_at) == ("SIGUSR1", MORNING + timedelta(minutes=61))
    assert "being freed" in why_it_waits(claim)

    lab.wait("1m")
    assert (state(claim), state(hog), last_run(hog).outcome) == ("running", "waiting", "preempted")
    assert last_run(claim).started_at <= last_run(claim).promised_at


def test_a_preempted_job_says_for_whom_and_why_and_resumes_later(lab, hog):
    lab.wait("2h")
    claim = lab.submit(lab.alice, gpus=8)
    lab.wait("2m", every="30s")
    lab.cluster.exit(claim)
    lab.dispatch()

    first, second = summarise_runs(list(hog.runs.order_by("number")))
    assert first.why_stopped == (
        f"Preempted for alice’s job #{claim.pk}: language was within its share (standing 0.00, weight 8, "
        "8 GPUs with that job) and vision was not (standing 0.02, weight 8, 16 GPUs)."
    )
    assert first.charged == 16 * (2 * HOUR + 30 + 60)  # grace is charged
    assert lab.cluster.launches[second.run.key].run_number == 2


def test_a_job_that_ended_by_itself_just_before_its_notice_is_finished(lab, hog, monkeypatch):
    lab.submit(lab.alice, gpus=8)
    monkeypatch.setattr(lab.cluster, "stop", lambda notice: None)
    lab.wait("1h")
    lab.cluster.exit(hog, code=0)
    lab.dispatch()
    assert state(hog) == "finished"


def test_a_job_that_is_not_resumable_ends_when_preempted(lab):
    lab.fund_halves()
    job = lab.start(lab.bob, gpus=16, resumable=False, notice_signal="none")
    lab.submit(lab.alice, gpus=8)
    lab.wait("62m", every="31m")
    lab.wait("1m")
    assert state(job) == "preempted"
    assert [notice.signal for notice in lab.cluster.notices.values()] == [""]
    assert "not resumable" in news(lab.bob)[0]


def test_a_spare_run_yields_at_once_with_a_capped_grace(lab):
    lab.fund_halves()
    spare = lab.start(lab.bob, gpus=16, funded=False, grace_s=300)
    lab.submit(lab.alice, gpus=8)
    lab.dispatch()
    assert last_run(spare).kill_at == MORNING + timedelta(seconds=60)


def test_gpus_that_are_freed_early_wait_for_the_job_that_they_were_freed_for(lab):
    lab.fund(lab.language, 12)
    lab.fund(lab.chat, 12)
    lab.fund(lab.vision, 1)
    lab.start(lab.amir, gpus=4, slice="8h", excluded_nodes=["n1"])
    fast, slow = (lab.start(lab.bob, gpus=4, grace_s=300, excluded_nodes=["n2"]) for _ in range(2))
    lab.wait("2h")
    claim = lab.submit(lab.alice, gpus=8)
    lab.wait("10s")
    lab.cluster.exit(fast)

    lab.wait("290s", every="10s")
    assert (state(claim), fast.runs.count()) == ("waiting", 1)
    lab.wait("10s")
    assert (state(claim), state(fast), state(slow)) == ("running", "waiting", "waiting")


def test_a_silent_victim_is_given_up_on_and_its_gpus_are_not_handed_out(lab):
    lab.fund(lab.language, 12)
    lab.fund(lab.chat, 12)
    lab.fund(lab.vision, 1)
    victims = [lab.start(lab.bob, gpus=8) for _ in range(2)]
    lab.wait("2h")
    claim = lab.submit(lab.alice, gpus=8)
    lab.dispatch()
    [stuck] = [job for job in victims if last_run(job).kill_at]
    [[silent_node, _]] = last_run(stuck).placement
    lab.cluster.change_node(Node.objects.get(pk=silent_node).name, reachable=False)

    lab.wait("5m", every="10s")

    assert (state(claim), state(stuck)) == ("running", "running")
    assert last_run(claim).placement != last_run(stuck).placement


def test_a_node_that_loses_gpus_under_a_run_takes_nothing_more(lab):
    lab.fund_halves()
    lab.start(lab.bob, gpus=8, excluded_nodes=["n2"])
    lab.cluster.change_gpus("n1", [6, 7], healthy=False)
    job = lab.submit(lab.alice, gpus=1, excluded_nodes=["n2"])
    lab.wait("10m")
    assert state(job) == "waiting"


def test_a_project_at_the_top_competes_with_one_four_levels_down(lab):
    account = lab.language
    lab.fund(account, 8)
    for name in ("models", "small"):
        account = lab.add_account(name, account, manager=lab.manager)
        lab.fund(account, 8)
    lab.fund(lab.add_account("deep", account, members=[lab.outsider]), 8)
    lab.fund(lab.vision, 8)

    for holder, asker, winner in [(lab.outsider, lab.bob, "vision"), (lab.bob, lab.outsider, "language")]:
        hog = lab.start(holder, gpus=16)
        lab.wait("1h")
        claim = lab.submit(asker, gpus=8)
        lab.wait("2m", every="1m")
        assert f": {winner} was within its share" in summarise_runs([last_run(hog)])[0].why_stopped
        lab.cluster.exit(claim)
        lab.dispatch()
        lab.cluster.exit(hog)
        lab.dispatch()


def test_a_quick_job_goes_ahead_of_the_queue_onto_gpus_kept_free(lab):
    lab.fund_halves()
    lab.configure(quick_reserve_percent=12.5)
    for _ in range(16):
        lab.submit(lab.bob)
    lab.dispatch()
    assert last_run(lab.start(lab.alice, gpus=2, slice="10m")).quick


def test_a_draining_node_empties_as_its_slices_end_and_takes_no_new_one(lab):
    allocation = lab.fund(lab.vision, 16)
    job = lab.start(lab.bob, gpus=8, excluded_nodes=["n2"])
    node = nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n1"), reason="Fan")
    lab.wait("59m")
    assert last_run(job).kill_at is None
    lab.wait("3m", every="1m")
    assert summarise_runs([last_run(job)])[0].why_stopped == "Preempted because n1 is being drained."
    assert (state(job), charged(allocation)) == ("waiting", 8 * 61 * 60)

    nodes.resume_node(actor=lab.on_call, node=node)
    lab.dispatch()
    assert state(job) == "running"


def test_the_owner_is_told_when_a_drain_voids_a_promise(lab):
    lab.fund(lab.language, 15)
    lab.fund(lab.chat, 15)
    lab.fund(lab.vision, 1)
    lab.start(lab.bob, gpus=4, slice="3h")
    lab.submit(lab.alice, gpus=15)
    lab.dispatch()
    assert Reservation.objects.get().promised_at > clock.now() + timedelta(hours=3)

    nodes.drain_node(actor=lab.on_call, node=Node.objects.get(name="n1"), reason="Fan")
    lab.dispatch()

    assert not Reservation.objects.exists()
    assert "no longer holds. n1 was reserved for it" in news(lab.alice)[0]


def test_the_owner_is_told_when_an_outage_voids_a_promise(lab, hog):
    claim = lab.submit(lab.alice, gpus=8)
    lab.dispatch()
    lab.wait("3h")
    assert "The dispatcher was down" in news(lab.alice)[0]
    lab.wait("1m")
    assert state(claim) == "running"


def test_placement_respects_labels_cpus_and_memory(lab):
    lab.fund_halves()
    lab.cluster.change_node("n1", labels=frozenset({"nvlink"}), cpus=8)
    lab.dispatch()
    labelled, hungry = lab.start(lab.bob, labels=["nvlink"]), lab.start(lab.bob, cpus_per_gpu=32)
    ranks = [lab.cluster.launches[last_run(job).key].ranks[0].node for job in (labelled, hungry)]
    assert ranks == ["n1", "n2"]
