"""A request is overdue after 3 days."""

from budgets import permissions
from budgets.reminders import send_reminders
from budgets.services import accounts, decisions, requests
from budgets.services.deputies import name_deputy
from gpuportal.core import audit
from gpuportal.core.services import people
from tests.bookings.office import ask
from tests.lab import days, news


def deciders_after(lab, duration, asked):
    lab.sleep(duration)
    send_reminders()
    send_reminders()
    asked.refresh_from_db()
    deciders = permissions.deciders_of(asked).people
    assert all(asked in permissions.inbox(person) for person in deciders)
    return [person.username for person in deciders]


def overdue_news(person):
    return list(person.notifications.filter(kind="request_overdue").values_list("text", flat=True))


def test_an_overdue_request_goes_up_and_stays_with_its_manager_too(lab, browse):
    lab.fund(lab.language, 8)
    asked = lab.ask(lab.alice, lab.chat)
    version = asked.version
    assert deciders_after(lab, "2d23h", asked) == ["manager"]
    assert deciders_after(lab, "1h", asked) == ["manager", "director"]

    [told] = overdue_news(lab.director)
    assert told.endswith("It has gone up to Lab.")
    assert overdue_news(lab.manager) == [told]
    assert news(lab.alice) == [
        "Your request for language/chat is overdue, so the managers of Lab can now decide it too."
    ]
    assert "overdue</span>" in browse(lab.director).get("/requests/").text
    assert "The portal</strong> sent it up to Lab" in browse(lab.sam).get(asked.get_absolute_url()).text

    granted = decisions.approve_request(actor=lab.director, request=asked, version=version)
    assert granted.rates.get().parent == lab.language
    assert asked.remarks.latest("id").step.endswith(", for Lab, since it was overdue")
    assert [each.action for each in audit.history(asked)][1:] == ["request.escalate", "request.approved"]


def test_each_level_gets_the_full_time_and_one_with_nobody_new_is_skipped(lab):
    same = lab.add_account("same", lab.language, manager=lab.bob)
    team = lab.add_account("team", same, manager=lab.bob)
    asked = lab.ask(lab.sam, lab.add_account("project", team, members=[lab.sam]))
    name_deputy(actor=lab.director, user=lab.outsider, **vars(days(30)))

    assert deciders_after(lab, "10d", asked) == ["bob", "manager"]
    assert deciders_after(lab, "2d", asked) == ["bob", "manager"]
    assert deciders_after(lab, "1d", asked) == ["bob", "manager", "director", "outsider"]


def test_at_the_root_it_stays_and_the_administrators_are_told_once(lab):
    administrator = people.create_person(actor=lab.director, username="admin", is_superuser=True)
    asked = lab.ask(lab.bob, lab.vision)
    assert deciders_after(lab, "3d", asked) == deciders_after(lab, "3d", asked) == ["director"]
    [told] = overdue_news(administrator)
    assert "nobody above" in told
    assert len(overdue_news(lab.director)) == 1


def test_it_never_goes_up_to_the_person_who_asked(lab):
    accounts.set_member(actor=lab.director, account=lab.chat, user=lab.director)
    assert deciders_after(lab, "9d", lab.ask(lab.director, lab.chat)) == ["manager"]


def test_an_edit_starts_the_wait_again(lab):
    asked = lab.ask(lab.alice, lab.chat)
    assert deciders_after(lab, "3d", asked) == ["manager", "director"]
    requests.edit_request(actor=lab.alice, request=asked, period=days(9))
    assert deciders_after(lab, "2d", asked) == ["manager"]


def test_a_manager_who_has_passed_it_up_is_not_late(lab):
    asked = lab.ask(lab.alice, lab.chat)
    upward = decisions.pass_up(actor=lab.manager, request=asked)
    assert deciders_after(lab, "5d", asked) == ["manager"]
    decisions.approve_request(actor=lab.director, request=upward)
    assert deciders_after(lab, "2d", asked) == ["manager"]
    assert deciders_after(lab, "1d", asked) == ["manager", "director"]


def test_a_booking_goes_up_when_half_of_the_time_to_its_start_has_passed(lab):
    team = lab.add_account("team", lab.language, manager=lab.bob)
    asked = ask(lab, 1, "wed 9:00", "2h", by=lab.sam, project=lab.add_account("x", team, members=[lab.sam]))
    assert deciders_after(lab, "23h59m", asked) == ["bob"]
    assert overdue_news(lab.bob) == []
    assert deciders_after(lab, "1m", asked) == deciders_after(lab, "11h59m", asked) == ["bob", "manager"]
    assert deciders_after(lab, "1m", asked) == ["bob", "manager", "director"]


def test_a_booking_from_now_waits_an_hour_and_a_distant_one_the_usual_days(lab):
    at_once, distant = ask(lab, 1, "now", "8h"), ask(lab, 1, "30 Mar", "8h")
    assert deciders_after(lab, "59m", at_once) == ["manager"]
    assert deciders_after(lab, "1m", at_once) == ["manager", "director"]
    assert deciders_after(lab, "2d22h", distant) == ["manager"]
    assert deciders_after(lab, "1h", distant) == ["manager", "director"]
