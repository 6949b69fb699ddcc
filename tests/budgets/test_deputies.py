from datetime import UTC, date, datetime

import pytest
from django.core.exceptions import PermissionDenied

from budgets import permissions
from budgets.models import Deputy, Membership
from budgets.reminders import send_reminders
from budgets.services import accounts, decisions, requests
from budgets.services.deputies import end_deputy, name_deputy
from gpuportal.core import audit
from gpuportal.core.errors import Refused
from gpuportal.core.services import people
from metrics.parking.exemptions import may_decide
from tests.lab import days, news


def name(lab, user, period=None, manager=None):
    return name_deputy(actor=manager or lab.manager, user=user, **vars(period or days(3)))


def may_approve(person, request):
    try:
        decisions.require_decider(person, request)
    except PermissionDenied:
        assert request not in permissions.inbox(person)
        return False
    assert request in permissions.inbox(person)
    return True


def test_a_deputy_is_asked_and_decides_and_the_record_says_for_whom(lab, browse):
    lab.fund(lab.language, 8)
    name(lab, lab.outsider)
    asked = lab.ask(lab.alice, lab.chat)
    assert news(lab.outsider)[-1] == news(lab.manager)[-1]
    assert may_approve(lab.manager, asked)
    assert asked.get_absolute_url() in browse(lab.outsider).get("/").text
    assert "You decide this as deputy for manager" in browse(lab.outsider).get(asked.get_absolute_url()).text

    requests.comment(actor=lab.outsider, request=asked, text="Which model?")
    decisions.approve_request(actor=lab.outsider, request=asked)
    assert asked.remarks.latest("id").step.endswith(", as deputy for manager")
    event = audit.history(asked).last()
    assert (event.actor, event.details["capacity"]) == (lab.outsider, "as deputy for manager")
    assert "as deputy for manager" in news(lab.manager)[-1]
    assert "as deputy for manager" in news(lab.alice)[-1]


def test_the_dates_are_whole_days_of_the_portals_time_zone(lab, settings, time_machine):
    settings.TIME_ZONE = "America/Los_Angeles"
    asked = lab.ask(lab.alice, lab.chat)
    name_deputy(actor=lab.manager, user=lab.bob, first_day=date(2027, 3, 2), last_day=date(2027, 3, 3))
    for moment, decides in [((2, 7, 59, 59), False), ((2, 8), True), ((4, 7, 59, 59), True), ((4, 8), False)]:
        time_machine.move_to(datetime(2027, 3, *moment, tzinfo=UTC), tick=False)
        assert may_approve(lab.bob, asked) == decides


def test_a_deputy_is_told_once_of_what_waits_on_their_first_day(lab):
    lab.ask(lab.alice, lab.chat)
    name(lab, lab.bob, days(3, after=1))
    for _ in range(3):
        send_reminders()
        lab.sleep("20h")
    assert news(lab.bob)[1:] == ["You now decide for manager. Your inbox has 1 request."]


def test_a_deputy_decides_nothing_that_they_would_gain_from(lab):
    name(lab, lab.alice)
    assert may_approve(lab.alice, lab.ask(lab.sam, lab.speech))
    assert not may_approve(lab.alice, lab.ask(lab.alice, lab.chat))
    assert not may_approve(lab.alice, lab.ask(lab.amir, lab.chat))
    assert not may_approve(lab.alice, lab.ask(lab.sam, lab.language, new_project="ours"))
    name(lab, lab.sam, manager=lab.director)
    assert may_approve(lab.sam, lab.ask(lab.bob, lab.vision))
    assert not may_approve(lab.sam, lab.ask(lab.manager, lab.language))


def test_a_deputys_own_deputy_gets_only_what_they_manage_themselves(lab):
    name(lab, lab.manager, manager=lab.director)
    name(lab, lab.outsider)
    asked = lab.ask(lab.bob, lab.vision)
    assert (may_approve(lab.manager, asked), may_approve(lab.outsider, asked)) == (True, False)


def test_a_deputy_gains_no_other_right_by_any_route(lab, api, browse):
    lab.fund(lab.language, 8)
    allocation = lab.fund(lab.chat, 4)
    name(lab, lab.bob)
    name(lab, lab.bob, manager=lab.director)
    roles, client = list(Membership.objects.values()), api(lab.bob)
    language, chat = f"accounts/{lab.language.pk}", f"accounts/{lab.chat.pk}"
    hours = vars(days(3)) | {"account": "language/chat", "pool": "h100", "gpu_hours": 1}
    for route, body in [
        (f"{language}/set-member", {"user": "bob", "role": "manager"}),
        (f"{chat}/set-member", {"user": "bob", "role": "manager"}),
        (f"{language}/remove-member", {"user": "manager"}),
        (f"{chat}/move", {"parent": lab.root.pk}),
        (f"{chat}/archive", {}),
        ("accounts", {"name": "mine", "parent": "language"}),
        ("group-rules", {"group": "mine", "role": "manager", "account": "language"}),
        ("lab/apply", {"yaml": "tree: {managers: [bob]}"}),
        ("deputies", {"user": "sam", "last_day": "2027-03-09"}),
        ("standing-approvals", {"account": "language", "pool": "h100", "gpu_hours": 1}),
        ("allocations", hours),
        (f"allocations/{allocation.pk}/cut", {"weight": 1, "reason": "Less."}),
        (f"allocations/{allocation.pk}/transfer", {"to": "language/speech", "reason": "So."}),
    ]:
        assert client.post(f"/api/v1/{route}/", body, format="json").status_code == 403, route
    assert browse(lab.bob).post(f"/{language}/", {"user": "bob", "role": "manager"}).status_code == 403
    assert list(Membership.objects.values()) == roles


@pytest.mark.parametrize("how", ["ended", "removed", "deactivated"])
def test_it_ends_early_or_with_the_managers_own_role(lab, how):
    deputy, asked = name(lab, lab.bob), lab.ask(lab.alice, lab.chat)
    if how == "ended":
        end_deputy(actor=lab.bob, deputy=deputy)
        assert news(lab.manager)[-1].startswith("bob ended the time of bob as deputy for manager")
    elif how == "removed":
        accounts.remove_member(actor=lab.director, account=lab.language, user=lab.manager)
    else:
        people.change_person(actor=lab.director, person=lab.manager, is_active=False)
    assert not may_approve(lab.bob, asked)
    assert not Deputy.objects.not_over().exists()


def test_a_deputy_who_is_asked_about_idle_gpus_can_answer(lab):
    name(lab, lab.sam)
    name(lab, lab.amir)
    job = lab.submit(lab.alice)
    assert (may_decide(lab.sam, job), may_decide(lab.amir, job)) == (True, False)


def test_bad_names_and_dates_are_refused(lab):
    name(lab, lab.bob)
    for user, period, why in [
        (lab.manager, days(3), "someone else"),
        (lab.sam, days(3, after=-1), "today or later"),
        (lab.sam, days(0, after=5), "before the first"),
        (lab.sam, days(400), "within 366 days"),
        (lab.bob, days(3, after=2), "already your deputy"),
    ]:
        with pytest.raises(Refused, match=why):
            name(lab, user, period)


def test_the_page_names_and_ends_one(lab, browse):
    client = browse(lab.manager)
    page = client.post("/requests/deputies/", {"user": "Bob"} | vars(days(3)), follow=True)
    assert "bob is your deputy, 1 Mar to" in page.text
    assert "bob, deputy for manager" in client.get(lab.language.get_absolute_url()).text
    client.post(f"/requests/deputies/{Deputy.objects.get().pk}/end/")
    assert not Deputy.objects.exists()
