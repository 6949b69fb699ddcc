import re

import pytest
from django.contrib.auth import get_user
from django.test import Client

from gpuportal.core import people
from gpuportal.core.delivery import deliver_due
from gpuportal.core.models import PasswordTry, User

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
