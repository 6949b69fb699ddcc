"""What becomes of the jobs of someone who is deactivated, or loses their place in a project."""

import pytest
from django.core.exceptions import PermissionDenied

from budgets.services import accounts
from budgets.services.groups import add_group_rule, apply_groups
from gpuportal.core.errors import Conflict
from gpuportal.core.services import people
from scheduling.services import jobs, runs
from tests.lab import HOUR, last_run, news, state


def deactivate(lab):
    people.change_person(actor=lab.director, person=lab.alice, is_active=False)


def remove(lab):
    accounts.remove_member(actor=lab.manager, account=lab.chat, user=lab.alice)


def lose_group(lab):
    add_group_rule(actor=lab.director, group="chat", role="member", account=lab.chat)
    remove(lab)
    for groups in (["chat"], []):
        lab.alice.oidc_groups = groups
        apply_groups(lab.alice)


@pytest.mark.parametrize(
    ("leave", "reason"),
    [
        (deactivate, "Its owner's account was deactivated."),
        (remove, "Its owner was removed from language/chat."),
        (lose_group, "Its owner's sign-in groups no longer give them a place in language/chat."),
    ],
)
def test_a_leavers_jobs_are_held_with_the_true_reason_and_go_on_when_they_are_back(
    lab, cluster, leave, reason
):
    lab.fund_halves()
    running, waiting = lab.start(lab.alice), lab.submit(lab.alice)
    leave(lab)

    lab.wait("59m")
    assert (state(waiting), waiting.note, last_run(running).kill_at) == ("held", reason, None)
    lab.wait("1m")
    cluster.exit(running, saved=True)
    lab.dispatch()
    assert (state(running), running.note, running.has_saved) == ("held", reason, True)
    assert [reason in text for text in news(lab.manager)] == [True]
    with pytest.raises(Conflict, match="once its owner is back"):
        jobs.release_job(actor=lab.manager, job=running)

    people.change_person(actor=lab.director, person=lab.alice, is_active=True)
    accounts.set_member(actor=lab.manager, account=lab.chat, user=lab.alice)
    jobs.release_job(actor=lab.alice, job=running)
    lab.dispatch()
    assert (state(running), running.run_count) == ("running", 2)


def test_someone_who_has_left_a_project_stops_spending_its_hours(lab):
    lab.fund_halves()
    job = lab.start(lab.alice, resumable=False)
    remove(lab)
    with pytest.raises(PermissionDenied):
        runs.extend_slice(actor=lab.alice, job=job, by_s=HOUR)

    lab.wait("1h")
    lab.wait("3m", every="1m")
    assert state(job) == "preempted"
    assert "was removed from language/chat" in job.note


def test_deactivating_first_says_what_will_become_of_the_jobs(lab, browse):
    lab.fund_halves()
    lab.start(lab.alice, resumable=False)
    lab.submit(lab.alice)
    warning = browse(lab.director).post(f"/people/{lab.alice.pk}/", {"full_name": "Alice A"}, follow=True)
    lab.alice.refresh_from_db()
    assert (lab.alice.is_active, lab.alice.full_name) == (True, "Alice A")
    assert "1 queued job is put on hold" in warning.text
    assert "ends for good" in warning.text

    warning.client.post(f"/people/{lab.alice.pk}/deactivate/")
    lab.alice.refresh_from_db()
    assert not lab.alice.is_active
