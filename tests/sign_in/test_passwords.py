import re

import pytest
from django.contrib.auth import get_user
from django.test import Client

from gpuportal.core.errors import Refused
from gpuportal.core.models import PasswordTry, User
from gpuportal.core.services import people
from gpuportal.core.services.delivery import deliver_due

PASSWORD = "correct horse"


@pytest.fixture
def alice(lab, settings):
    settings.SENDS_MAIL, lab.alice.email = True, "alice@example.org"
    lab.alice.set_password(PASSWORD)
    lab.alice.save()
    return lab.alice


def gets_in(password, username="alice", path="/sign-in/", **request):
    return Client().post(path, {"username": username, "password": password}, **request).status_code == 302


def choose_password(mail, password):
    client = Client()
    form_url = client.get(re.search(r"/password/\S+", mail.body)[0]).url
    client.post(form_url, {"new_password1": password, "new_password2": password})
    return get_user(client)


def test_an_invitation_is_mailed(lab, alice, browse, mailoutbox):
    page = browse(lab.director).post("/people/new/", {"username": "dana", "email": "dana@example.org"})
    deliver_due()

    assert "is being mailed" in page.text
    assert "director invites you" in mailoutbox[0].subject
    assert choose_password(mailoutbox[0], PASSWORD).username == "dana"


def test_a_reset_tells_nothing_and_mails_once(lab, alice, client, mailoutbox):
    signed_in_before = Client()
    signed_in_before.force_login(alice)
    answers = {
        re.search(r'notice success".*', client.post("/password/forgotten/", {"who": who}, follow=True).text)[
            0
        ]
        for who in ("ALICE@example.org", "alice", "nobody")
    }
    deliver_due()

    (mail,) = mailoutbox
    assert (len(answers), mail.body.count("/password/")) == (1, 1)
    assert choose_password(mail, "battery staple") == alice
    assert (gets_in(PASSWORD), get_user(signed_in_before).is_anonymous) == (False, True)


def test_someone_who_signs_in_only_through_the_provider_gets_no_password(lab, alice, client, mailoutbox):
    User.objects.filter(pk=lab.bob.pk).update(email="bob@example.org", oidc_identity="provider 1")
    client.post("/password/forgotten/", {"who": "bob"})
    deliver_due()
    assert mailoutbox == []


@pytest.mark.parametrize("path", ["/sign-in/", "/admin/login/"])
def test_five_wrong_passwords_lock_that_name_from_that_address_for_a_while(lab, alice, path):
    for _ in range(2):
        assert not any(gets_in("wrong", path=path) for _ in range(4))
        assert gets_in(PASSWORD)
    assert not any(gets_in("wrong", "ALICE", path, HTTP_X_FORWARDED_FOR=str(n)) for n in range(5))

    assert "Too many wrong" in Client().post(path, {"username": "alice", "password": PASSWORD}).text
    assert gets_in(PASSWORD, REMOTE_ADDR="127.0.0.2")
    lab.sleep("15m")
    assert gets_in(PASSWORD)


def test_one_address_cannot_try_every_name_nor_many_addresses_one(alice, settings):
    settings.BEHIND_PROXY = True
    for number in range(50):
        gets_in("wrong", f"name-{number}", HTTP_X_FORWARDED_FOR=f"{number}, 127.0.0.7")
    assert not gets_in(PASSWORD, HTTP_X_FORWARDED_FOR="127.0.0.7")
    assert gets_in(PASSWORD, HTTP_X_FORWARDED_FOR="127.0.0.8")

    for number in range(110):
        gets_in("wrong", HTTP_X_FORWARDED_FOR=f"127.0.1.{number}")
    assert not gets_in(PASSWORD, HTTP_X_FORWARDED_FOR="127.0.0.8")
    assert PasswordTry.objects.count() == 150


def test_deactivating_ends_tokens_and_sign_ins_for_good_and_keeps_history(lab, alice, api, browse):
    job, token, session, others = lab.start(alice), api(alice), browse(alice), Client()
    others.force_login(lab.bob)

    for is_active in (False, True):
        people.change_person(actor=lab.director, person=alice, is_active=is_active)
        assert token.get("/api/v1/jobs/").status_code == 401
    assert session.get("/").url.startswith("/sign-in/")
    assert "alice" in others.get(job.get_absolute_url()).text


def test_nobody_chooses_their_own_unix_account(lab, api, browse):
    wish = {"unix_account": "games", "email": "bob@example.org"}
    assert api(lab.bob).patch(f"/api/v1/people/{lab.bob.pk}/", wish).status_code == 403
    assert api(lab.bob).patch("/api/v1/preferences/", wish).status_code == 400
    browse(lab.bob).post("/notifications/preferences/", wish)
    assert User.objects.values_list("unix_account", "email").get(pk=lab.bob.pk) == ("", "bob@example.org")


def works(link):
    return "Your username is" in Client().get(link, follow=True).text


def link_for(lab, person):
    return people.issue_password_link(actor=lab.director, person=person)


def test_a_newer_link_ends_the_older_and_only_the_newer_is_mailed(lab, alice, mailoutbox):
    older, newer = link_for(lab, alice), link_for(lab, alice)
    deliver_due()
    assert (works(older), works(newer)) == (False, True)
    assert re.findall(r"/password/\S+", mailoutbox[0].body) == [newer]


def test_a_link_ends_on_deactivation_even_if_it_was_open_and_stays_ended(lab, browse):
    link, browser = link_for(lab, lab.bob), Client()
    form_url = browser.get(link).url
    people.change_person(actor=lab.director, person=lab.bob, is_active=False)
    refusal = browse(lab.director).post(f"/people/{lab.bob.pk}/password-link/", follow=True)
    assert (works(link), "Reactivate them first" in refusal.text) == (False, True)

    people.change_person(actor=lab.director, person=lab.bob, is_active=True)
    browser.post(form_url, {"new_password1": PASSWORD, "new_password2": PASSWORD})
    assert (works(link), gets_in(PASSWORD, "bob"), works(link_for(lab, lab.bob))) == (False, False, True)


def test_a_link_survives_a_first_mail_address_but_not_its_replacement(lab, browse):
    link, page = link_for(lab, lab.bob), f"/people/{lab.bob.pk}/"
    browse(lab.director).post(page, {"email": "bbo@example.org", "is_active": "on"})
    assert works(link)
    saved = browse(lab.director).post(page, {"email": "bob@example.org", "is_active": "on"}, follow=True)
    assert (works(link), "Issue a new one" in saved.text) == (False, True)


def test_asking_for_a_reset_that_is_not_sent_ends_no_link(lab, alice, client):
    link = link_for(lab, lab.bob)  # he has no mail address
    client.post("/password/forgotten/", {"who": "bob"})
    assert works(link)


def test_a_changed_password_is_confirmed_on_the_page_and_by_mail(alice, browse, mailoutbox):
    new = dict.fromkeys(["new_password1", "new_password2"], "battery staple")
    page = browse(alice).post("/password/", {"old_password": PASSWORD} | new, follow=True)
    deliver_due()
    assert "Your password is changed" in page.text
    assert "Your password was changed" in mailoutbox[0].subject


def test_a_username_is_taken_in_any_case(lab, alice, api, browse):
    emile = people.create_person(actor=lab.director, username="Émile")
    lab.submit(alice)
    assert gets_in(PASSWORD, "Alice")
    for route in ("jobs/?owner=ALICE", "people/?username=émile", "accounts/?member=Bob"):
        assert len(api(alice).get(f"/api/v1/{route}").json()["results"]) == 1
    browse(lab.director).post(lab.chat.get_absolute_url(), {"user": "éMILE", "role": "member"})
    assert emile.memberships.get().account == lab.chat
    with pytest.raises(Refused, match="already has"):
        people.create_person(actor=lab.director, username="émile")


def test_two_stored_usernames_that_differ_only_in_case_both_sign_in_as_typed(alice):
    User.objects.create_user("Alice", password="another one")
    assert (gets_in(PASSWORD, "alice"), gets_in("another one", "Alice")) == (True, True)
    assert not any([gets_in(PASSWORD, "Alice"), gets_in(PASSWORD, "ALICE"), gets_in("another one", "ALICE")])
