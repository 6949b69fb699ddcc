"""The lab's clock starts on 1 March, and language has a weight of 8 until the end of August."""

import pytest
from django.core.exceptions import PermissionDenied

from budgets import permissions
from budgets.models import Account, Allocation, Pool, Request, StandingApproval
from budgets.selectors.standing_approvals import cover_of
from budgets.services import accounts, allocations, decisions, moving, requests
from budgets.services.standing_approvals import end_standing_approval, set_standing_approval
from gpuportal import limits
from gpuportal.core import audit
from gpuportal.core.errors import Refused
from gpuportal.core.services import people
from tests.lab import HOUR, days, news


def set_up(lab, **terms):
    terms = {"actor": lab.manager, "account": lab.language, "pool": lab.pool} | terms
    return set_standing_approval(**terms)


@pytest.fixture
def approval(lab):
    lab.fund(lab.language, 8, period=days(184))
    return set_up(lab, gpu_hours=100)


def ask(lab, hours, **options):
    return lab.ask(lab.alice, lab.chat, hours, **options)


def new_project(lab, name, actor=None):
    return accounts.create_account(
        actor=actor or lab.manager, parent=lab.language, name=name, is_project=True
    )


def last_told(person):
    return person.notifications.latest("id").text


def test_a_request_within_it_is_granted_at_once_and_recorded_as_such(lab, approval):
    asked = Request.objects.get(pk=ask(lab, 100).pk)

    assert (asked.state, asked.by_standing_approval, asked.decided_by) == ("approved", True, lab.manager)
    assert (asked.allocation.granted, asked.allocation.period) == (100 * HOUR, days(30))
    entry = asked.allocation.entries.get()
    assert (entry.actor, entry.note) == (None, "By the standing approval that manager set.")
    event = audit.history(asked).last()
    assert (event.action, event.actor_name) == ("request.approved", "portal")
    assert event.details == {"standing_approval_of": "manager"}
    assert permissions.inbox(lab.manager) == []
    told = "The standing approval of language granted 100 GPU-hours of h100 to language/chat, 1 Mar to "
    for person in (lab.alice, lab.amir, lab.manager):
        assert person.notifications.filter(text__startswith=told).count() == 1
    assert not lab.manager.notifications.filter(kind="request_waiting").exists()


def test_small_requests_add_up_for_each_child_and_the_rest_says_why_it_waits(lab, approval):
    assert [ask(lab, 40).state, lab.ask(lab.amir, lab.chat, 40).state] == ["approved"] * 2
    waiting = ask(lab, 40)

    assert permissions.inbox(lab.manager) == [waiting]
    assert "language/chat has 20 of its 100 GPU-hours left for 1 Mar to" in waiting.waits_because
    assert last_told(lab.manager).endswith(waiting.waits_because)
    assert lab.ask(lab.sam, lab.speech, 100).state == "approved"
    # What a manager approves takes nothing from it.
    decisions.approve_request(actor=lab.manager, request=waiting)
    assert ask(lab, 20).state == "approved"


def test_it_grants_only_so_many_requests(lab, approval, monkeypatch):
    monkeypatch.setattr(limits, "STANDING_GRANTS", 2)
    assert [ask(lab, 1).state for _ in range(3)] == ["approved", "approved", "pending"]


def test_giving_hours_up_or_setting_it_again_frees_nothing(lab, approval):
    handed_back, moved = ask(lab, 50).allocation, ask(lab, 50).allocation
    moving.hand_back(actor=lab.alice, allocation=handed_back)
    moving.transfer(actor=lab.manager, allocation=moved, to=lab.speech, reason="More use there.")
    requests.withdraw_request(actor=lab.alice, request=ask(lab, 10))
    end_standing_approval(actor=lab.manager, approval=approval)
    set_up(lab, gpu_hours=100, every="quarter")

    assert "has 0 of its 100 GPU-hours left for 1 Jan to" in ask(lab, 1).waits_because


def test_hours_count_in_the_month_that_they_start_in(lab, approval):
    assert ask(lab, 100).state == ask(lab, 100, period=days(30, after=31)).state == "approved"
    assert "this month or the next" in ask(lab, 1, period=days(5, after=61)).waits_because
    lab.sleep("31d")
    assert ask(lab, 1).state == "pending"
    lab.sleep("30d")
    assert ask(lab, 100).state == "approved"


def test_hours_cannot_be_saved_up_in_a_long_allocation(lab, approval):
    assert "up to 31 days at a time, and this is 32" in ask(lab, 1, period=days(32)).waits_because


def test_a_top_up_counts_now_whatever_its_dates_since_it_can_be_spent_now(lab, approval):
    top_up = {"kind": "top_up", "based_on": lab.fund(lab.chat, 1, period=days(90))}
    assert ask(lab, 70, period=days(90), **top_up).allocation == top_up["based_on"]
    assert "30 of its 100" in ask(lab, 70, period=days(20, after=35), **top_up).waits_because


def test_an_extension_counts_with_the_hours_that_it_keeps_from_lapsing(lab, approval):
    large, small = lab.fund(lab.chat, 2), lab.fund(lab.chat, hours=60)
    extension = {"kind": "extension", "period": days(14, after=30)}

    assert "counts with the 1,440 unspent" in ask(lab, 1, based_on=large, **extension).waits_because
    assert ask(lab, 30, based_on=small, **extension).allocation.period == days(44)
    assert "10 of its 100" in ask(lab, 11).waits_because


def test_a_request_that_does_not_fit_falls_to_the_manager(lab, approval):
    lab.fund(lab.speech, 8)
    asked = ask(lab, 72)
    assert (asked.state, asked.allocation) == ("pending", None)
    assert "a weight of 0.1 GPUs, and language has 0 GPUs left" in asked.waits_because


def test_a_draft_or_an_edit_is_judged_when_it_is_sent(lab, approval):
    draft = ask(lab, 500, draft=True)
    assert requests.edit_request(actor=lab.alice, request=draft).state == "pending"
    edited = requests.edit_request(actor=lab.alice, request=draft, gpu_hours=100)
    assert (edited.state, edited.waits_because) == ("approved", "")

    draft = lab.ask(lab.sam, lab.speech, 1, draft=True)
    accounts.remove_member(actor=lab.manager, account=lab.speech, user=lab.sam)
    assert "sam is not in" in requests.edit_request(actor=lab.sam, request=draft).waits_because


def test_it_never_grants_a_managers_own_request_a_new_project_or_a_booking(lab, approval):
    accounts.set_member(actor=lab.manager, account=lab.chat, user=lab.manager)
    own, proposal = lab.ask(lab.manager, lab.chat, 1), lab.ask(lab.bob, lab.language, 1, new_project="new")
    assert (permissions.inbox(lab.director), permissions.inbox(lab.manager)) == ([own], [proposal])

    other = ask(lab, 1, draft=True)
    assert cover_of(other)
    other.kind = Request.Kind.BOOKING
    assert cover_of(other) is None


def test_each_pool_has_its_own(lab, approval):
    a100 = Pool.objects.create(name="a100", gpus=8)
    there = {"pool": a100, "period": days(30)}
    allocations.grant(actor=lab.director, account=lab.language, gpu_hours=720, **there)

    def ask_there():
        return requests.submit_request(
            actor=lab.alice, account=lab.chat, gpu_hours=100, purpose="So.", **there
        )

    assert ask_there().state == "pending"
    set_up(lab, pool=a100, gpu_hours=100)
    assert ask_there().state == ask(lab, 100).state == "approved"


@pytest.mark.parametrize("how", ["removed", "deactivated"])
def test_it_stops_when_its_manager_leaves_until_another_sets_it(lab, approval, how):
    accounts.set_member(actor=lab.director, account=lab.language, user=lab.bob, role="manager")
    if how == "removed":
        accounts.remove_member(actor=lab.director, account=lab.language, user=lab.manager)
    else:
        people.change_person(actor=lab.director, person=lab.manager, is_active=False)

    ask(lab, 1)
    assert last_told(lab.bob).endswith("manager, who set it, no longer manages language.")
    set_up(lab, actor=lab.bob)
    assert ask(lab, 100).decided_by == lab.bob


def test_what_is_passed_up_can_be_granted_at_once_above(lab):
    set_up(lab, actor=lab.director, account=lab.root, gpu_hours=100)
    asked = ask(lab, 72)
    assert decisions.pass_up(actor=lab.manager, request=asked).by_standing_approval
    assert "by the standing approval that director set" in asked.remarks.latest("id").step
    assert decisions.approve_request(actor=lab.manager, request=asked).granted == 72 * HOUR


@pytest.mark.parametrize(
    ("terms", "field"),
    [
        ({}, "gpu_hours"),
        ({"gpu_hours": -1}, "gpu_hours"),
        ({"gpu_hours": float("nan")}, "gpu_hours"),
        ({"starter_gpu_hours": 1e30}, "starter_gpu_hours"),
        ({"gpu_hours": 1, "every": "day"}, "every"),
        ({"gpu_hours": 1, "starter_days": 0}, "starter_days"),
        ({"gpu_hours": 1, "most_starters": 10**30}, "most_starters"),
    ],
)
def test_bad_terms_are_refused_by_name(lab, terms, field):
    with pytest.raises(Refused) as refusal:
        set_up(lab, **terms)
    assert refusal.value.field == field


def test_only_the_groups_own_managers_set_it(lab):
    for actor in (lab.director, lab.alice):
        with pytest.raises(PermissionDenied):
            set_up(lab, actor=actor, gpu_hours=1)


def test_new_projects_get_starters_up_to_the_months_number(lab, approval):
    set_up(lab, starter_gpu_hours=48, starter_days=7, most_starters=2)
    first = new_project(lab, "first")
    assert (first.allocations.get().granted, first.allocations.get().period) == (48 * HOUR, days(7))
    assert audit.history(first.allocations.get()).last().action == "allocation.starter"
    # Neither ending a starter nor moving its project away makes room for another.
    lab.cut(first.allocations.get(), 0)
    accounts.archive_account(actor=lab.manager, account=first)
    accounts.move_account(
        actor=lab.director, account=new_project(lab, "second", lab.director), parent=lab.root
    )

    assert not new_project(lab, "third", lab.director).allocations.exists()
    refusal = "language/third got no starter allocation in h100. language gives at most 2 a month."
    assert news(lab.director)[-1] == news(lab.manager)[-1] == refusal
    lab.sleep("31d")
    assert new_project(lab, "fourth").allocations.exists()


def test_groups_proposals_and_moved_projects_get_no_starter(lab, approval):
    set_up(lab, starter_gpu_hours=48)
    accounts.create_account(actor=lab.manager, parent=lab.language, name="group", is_project=False)
    accounts.move_account(actor=lab.director, account=lab.vision, parent=lab.language)
    decisions.approve_request(actor=lab.manager, request=lab.ask(lab.bob, lab.language, 1, new_project="new"))
    assert [each.granted for each in Allocation.objects.filter(account__parent=lab.language)] == [HOUR]


def test_a_project_is_made_even_if_its_starter_does_not_fit(lab):
    set_up(lab, starter_gpu_hours=48)
    new_project(lab, "new")
    assert not Account.at_path("language/new").allocations.exists()
    assert "language has 0 GPUs left" in last_told(lab.manager)


def test_the_pages_set_it_foretell_it_and_show_it(lab, browse):
    lab.fund(lab.language, 8)
    url = f"/accounts/{lab.language.pk}/standing-approval/"
    form = {"gpu_hours": 100, "every": "month", "starter_days": 30, "most_starters": 3}
    assert "In force: up to 100 GPU-hours" in browse(lab.manager).post(url, form, follow=True).text

    client = browse(lab.alice)
    asked = vars(days(30)) | {"account": lab.chat.pk, "pool": lab.pool.pk, "gpu_hours": 60, "purpose": "So."}
    foretell = {"path": "/requests/new/", "data": asked, "headers": {"HX-Request": "true"}}
    assert "grants this at once" in client.post(**foretell).text
    assert (
        "Approved by the standing approval of manager"
        in client.post("/requests/new/", asked, follow=True).text
    )
    assert "has 40 of its 100" in client.post(**foretell).text
    assert "has 40 of its 100" in client.post("/requests/new/", asked, follow=True).text
    assert "60 of 100" in client.get(url).text

    browse(lab.manager).post(f"/standing-approvals/{StandingApproval.objects.get().pk}/end/")
    assert not StandingApproval.objects.exists()


def test_the_api_sets_it_and_tells_of_it(lab, api):
    lab.fund(lab.language, 8)
    manager, place = api(lab.manager), {"account": "language", "pool": "h100"}
    manager.post("/api/v1/standing-approvals/", place | {"gpu_hours": 100}, format="json")
    changed = manager.post("/api/v1/standing-approvals/", place | {"every": "quarter"}, format="json").json()
    assert (changed["gpu_seconds"], changed["every"], changed["is_in_force"]) == (100 * HOUR, "quarter", True)

    route = f"/api/v1/requests/{ask(lab, 1).pk}/"
    assert manager.get(route).json()["by_standing_approval"] is True
    assert [each["author"] for each in manager.get(f"{route}remarks/").json()["results"]] == [
        "portal",
        "alice",
    ]
