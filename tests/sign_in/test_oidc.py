import json
import os
import socket
import subprocess
import sys
from datetime import timedelta
from pathlib import Path

import httpx2
import pytest
from django.contrib.auth import get_user
from django.test import Client
from django.utils import timezone

from budgets.services import accounts
from budgets.services.groups import add_group_rule, remove_group_rule
from gpuportal import oidc
from gpuportal.core.models import User
from gpuportal.core.services import people
from gpuportal.core.services.password_links import new_password_path
from tests.lab import Lab, news

DANA = {"sub": "17", "preferred_username": "dana", "name": "Dana D", "email": "dana@example.org"}


class Provider:
    def __init__(self, folder, url):
        self.folder, self.url = folder, url

    def answer_for(self, client, claims, goal="/jobs/"):
        """The address that the provider sends the browser back to."""
        (self.folder / "claims.json").write_text(json.dumps(claims))
        there = client.post("/sign-in/oidc/", {"next": goal}).url
        return httpx2.get(there, trust_env=False).headers["Location"]

    def sign_in(self, claims, client=None):
        """Who is then signed in, and the page that they see."""
        client = client or Client()
        page = client.get(self.answer_for(client, claims), follow=True)
        return get_user(client), page.text


@pytest.fixture(scope="module")
def running_provider(tmp_path_factory):
    folder = tmp_path_factory.mktemp("provider")
    command = [sys.executable, Path(__file__).with_name("provider.py"), folder, oidc.redirect_url()]
    environment = {name: value for name, value in os.environ.items() if name != "DJANGO_SETTINGS_MODULE"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, env=environment) as process:
        try:
            yield Provider(folder, f"http://127.0.0.1:{int(process.stdout.readline())}")
        finally:
            process.kill()


@pytest.fixture
def lab(db, cluster):
    """In real time, since the provider's tokens are."""
    return Lab(cluster)


@pytest.fixture
def provider(running_provider, lab, settings, monkeypatch):
    monkeypatch.setenv("no_proxy", "*")
    settings.OIDC_ISSUER = running_provider.url
    settings.OIDC_CLIENT_ID, settings.OIDC_CLIENT_SECRET = "portal", "open sesame"
    add_group_rule(actor=lab.director, group="staff", role="visitor")
    return running_provider


def roles_of(person):
    return {str(each.account): each.role for each in person.memberships.all()}


def test_groups_give_roles_and_take_back_only_what_they_gave(lab, provider):
    for group, role, account in [
        ("chat", "member", lab.chat),
        ("leads", "manager", lab.vision),
        ("leads", "manager", lab.language),
        ("ops", "on_call", None),
        ("ops", "trusted", None),
    ]:
        add_group_rule(actor=lab.director, group=group, role=role, account=account)
    dana, _ = provider.sign_in(DANA | {"groups": ["chat", "unrelated"]})
    assert (str(dana), dana.email, roles_of(dana)) == (
        "Dana D",
        "dana@example.org",
        {"language/chat": "member"},
    )
    accounts.set_member(actor=lab.director, account=lab.vision, user=dana)
    people.change_person(actor=lab.director, person=dana, is_trusted=True)

    dana, _ = provider.sign_in(DANA | {"groups": ["leads", "ops"], "preferred_username": "renamed"})
    assert (roles_of(dana), dana.is_on_call) == ({"vision": "manager", "language": "manager"}, True)

    dana, _ = provider.sign_in(DANA | {"groups": []})
    assert (roles_of(dana), dana.is_on_call, dana.is_trusted) == ({"vision": "member"}, False, True)
    assert (dana.username, dana.has_usable_password()) == ("dana", False)


def test_a_rule_holds_at_once_but_never_removes_the_last_administrator(lab, provider):
    dana, _ = provider.sign_in(DANA | {"groups": "staff"})
    rule = add_group_rule(actor=lab.director, group="staff", role="administrator")
    dana.refresh_from_db()
    people.change_person(actor=dana, person=lab.director, is_superuser=False)

    remove_group_rule(actor=dana, rule=rule)

    assert User.objects.get(is_superuser=True) == dana


def test_someone_who_loses_the_group_that_let_them_in_is_out(lab, provider, api):
    add_group_rule(actor=lab.director, group="chat", role="member", account=lab.chat)
    dana, _ = provider.sign_in(DANA | {"groups": ["chat"]})
    program = api(dana)

    visitor, page = provider.sign_in(DANA | {"groups": ["unrelated"]})

    assert (visitor.is_anonymous, "None of your groups" in page, roles_of(dana)) == (True, True, {})
    assert program.get("/api/v1/people/me/").status_code == 401
    assert provider.sign_in(DANA | {"groups": ["staff"]})[0] == dana


def test_a_token_or_a_password_does_not_keep_old_groups_for_ever(lab, provider, api):
    add_group_rule(actor=lab.director, group="ops", role="administrator")
    dana, _ = provider.sign_in(DANA | {"groups": ["ops"]})
    dana.set_password("long enough")
    dana.save()
    program = api(dana)
    User.objects.update(groups_read_at=timezone.now() - timedelta(days=31))

    assert "Sign in through it once" in program.get("/api/v1/audit/").json()["error"]["message"]
    for page in ("/sign-in/", "/admin/login/"):
        answer = Client().post(page, {"username": "dana", "password": "long enough"}, follow=True)
        assert get_user(answer.client).is_anonymous
    form = (browser := Client()).get(new_password_path(User.objects.get(pk=dana.pk))).url
    assert browser.post(form, dict.fromkeys(["new_password1", "new_password2"], "longer still")).url == "/"
    assert get_user(browser).is_anonymous
    assert api(lab.director).get("/api/v1/audit/").status_code == 200

    provider.sign_in(DANA | {"groups": ["staff"]})
    assert [program.get(f"/api/v1/{route}/").status_code for route in ("people/me", "audit")] == [200, 403]


def test_a_stranger_is_told_why_not_and_nothing_is_stored(lab, provider):
    person, page = provider.sign_in(DANA | {"groups": ["students"]})
    assert (person.is_anonymous, User.objects.filter(username="dana").count()) == (True, 0)
    assert "Your groups: students." in page


def test_nobody_gets_anothers_account_by_name_or_address(lab, provider, browse):
    person, page = provider.sign_in(DANA | {"preferred_username": "Director", "groups": ["staff"]})
    assert person.is_anonymous
    assert "already has the username" in page

    invited = people.create_person(actor=lab.director, username="invited", email="Dana@example.org")
    assert provider.sign_in(DANA | {"email_verified": False})[0].is_anonymous
    assert provider.sign_in(DANA | {"email_verified": True})[0] == invited

    people.change_person(actor=lab.director, person=lab.bob, email="eve@example.org")
    bobs = browse(lab.bob)
    eve = {"sub": "18", "email": "eve@example.org", "email_verified": True}
    assert provider.sign_in(eve)[0].is_anonymous
    assert "cannot be linked" in provider.sign_in(DANA, bobs)[1]
    provider.sign_in({"sub": "19"}, bobs)
    assert provider.sign_in({"sub": "19"})[0] == lab.bob


def test_a_unix_account_comes_only_from_the_claim_that_the_operator_names(lab, provider, settings):
    dana = DANA | {"groups": ["staff"], "unix_account": "games", "uid": "dd"}
    assert provider.sign_in(dana)[0].unix_account == ""

    settings.OIDC_UNIX_CLAIM = "uid"
    people.change_person(actor=lab.director, person=lab.bob, unix_account="bob")
    assert provider.sign_in(dana)[0].unix_account == "dd"
    for name in ("root", "bob", "-rf"):
        assert provider.sign_in(dana | {"uid": name})[0].is_anonymous
    assert User.objects.get(username="dana").unix_account == "dd"


def test_a_deactivated_person_stays_out(lab, provider):
    dana, _ = provider.sign_in(DANA | {"groups": ["staff"]})
    people.change_person(actor=lab.director, person=dana, is_active=False)
    assert "has been deactivated" in provider.sign_in(DANA | {"groups": ["staff"]})[1]


def test_an_answer_works_once_in_the_browser_that_asked_and_leads_nowhere_else(provider):
    dana, mine, another = DANA | {"groups": ["staff"]}, Client(), Client()
    answer = provider.answer_for(mine, dana)

    assert "failed (mismatching state)" in another.get(answer, follow=True).text
    assert mine.get(answer).url == "/jobs/"
    mine.logout()
    assert mine.get(answer).url == "/sign-in/"
    assert mine.get(provider.answer_for(mine, dana, goal="//example.org/")).url == "/"


def test_a_wrong_secret_or_a_provider_that_is_down_is_named(provider, settings, client):
    settings.OIDC_CLIENT_SECRET = "wrong"
    assert "failed (invalid client)" in provider.sign_in(DANA)[1]

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        settings.OIDC_ISSUER = f"http://127.0.0.1:{closed.getsockname()[1]}"
        assert "failed (no answer)" in client.post("/sign-in/oidc/", follow=True).text


def test_the_page_of_rules(lab, browse):
    client = browse(lab.director)
    rule = {"group": "chat", "role": "member"}
    assert "needs an account" in client.post("/settings/groups/", rule).text
    assert "not a project" in client.post("/settings/groups/", rule | {"account": lab.language.pk}).text
    page = client.post("/settings/groups/", rule | {"account": lab.chat.pk}, follow=True).text
    assert '<th scope="row">chat</th>' in page


def test_a_sign_in_cannot_be_kept_past_its_day_without_the_provider(provider, monkeypatch):
    client = Client()
    provider.sign_in(DANA | {"groups": ["staff"]}, client)
    start = timezone.now()

    monkeypatch.setattr(timezone, "now", lambda: start + timedelta(hours=23))
    client.post("/sign-in/oidc/")  # begun, and never finished
    assert get_user(client).is_authenticated

    monkeypatch.setattr(timezone, "now", lambda: start + timedelta(hours=25))
    assert not get_user(client).is_authenticated


@pytest.mark.parametrize(
    ("instead", "advice"),
    [({}, "still sends the claim"), ({"_claim_names": {"groups": "src1"}}, "too many for one token")],
)
def test_absent_groups_take_nothing_away_and_administrators_are_told_once(
    lab, provider, api, instead, advice
):
    add_group_rule(actor=lab.director, group="chat", role="member", account=lab.chat)
    add_group_rule(actor=lab.director, group="chat", role="trusted")
    dana, _ = provider.sign_in(DANA | {"groups": ["chat"]})
    program, job = api(dana), lab.submit(dana)

    for _ in range(2):
        dana, _ = provider.sign_in(DANA | instead)
    lab.dispatch()

    assert (roles_of(dana), dana.is_trusted) == ({"language/chat": "member"}, True)
    assert program.get(f"/api/v1/jobs/{job.pk}/").json()["state"] == "running"
    (told,) = news(lab.director)
    assert "Dana D (dana)" in told
    assert advice in told


def test_a_newcomer_whose_groups_are_unknown_is_refused_and_administrators_are_told(lab, provider):
    person, page = provider.sign_in(DANA)
    assert (person.is_anonymous, "did not say which groups" in page) == (True, True)
    assert news(lab.director)[0].startswith("A newcomer was refused")


@pytest.mark.parametrize(("says", "is_verified"), [(True, True), ("1", True), (False, False), ("0", False)])
def test_an_invited_person_never_gets_a_second_account_through_entra(lab, provider, says, is_verified):
    invited = people.create_person(actor=lab.director, username="invited", email="dana@example.org")
    person, page = provider.sign_in(DANA | {"groups": ["staff"], "xms_edov": says})
    assert (person == invited, "did not confirm" not in page) == (is_verified, is_verified)
    assert User.objects.filter(email="dana@example.org").count() == 1
