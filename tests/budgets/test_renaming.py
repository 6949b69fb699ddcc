import pytest

from budgets.models import Account
from budgets.services import accounts, decisions
from gpuportal.core.errors import Refused
from gpuportal.core.models import User
from scheduling.intake.attribution import Directory
from tests.lab import news


def rename(lab, account, name):
    return accounts.rename_account(actor=lab.director, account=account, name=name)


def test_a_group_is_renamed_on_its_page_and_the_people_below_are_told(lab, browse):
    browse(lab.manager).post(f"/accounts/{lab.language.pk}/rename/", {"name": "text"})
    assert Account.objects.get(pk=lab.chat.pk).path == "text/chat"
    assert news(lab.alice) == ["manager renamed language to text."]


@pytest.mark.parametrize(("name", "message"), [("SPEECH", "already has"), ("a/b", "slash"), ("", "blank")])
def test_a_new_name_is_checked(lab, name, message):
    with pytest.raises(Refused, match=message):
        rename(lab, lab.chat, name)


def test_only_the_letter_case_can_change(lab, api):
    answer = api(lab.manager).post(f"/api/v1/accounts/{lab.chat.pk}/rename/", {"name": "Chat"})
    assert answer.data["path"] == "language/Chat"


def test_scripts_that_use_an_old_path_keep_working(lab, api):
    User.objects.filter(pk=lab.alice.pk).update(unix_account="alice")
    job = lab.submit(lab.alice)
    rename(lab, lab.chat, "dialogue")
    accounts.move_account(actor=lab.director, account=lab.chat, parent=lab.root)

    for name in ("chat", "Language/Chat", "language/dialogue", "dialogue"):
        assert Directory(["alice"]).project(lab.alice, name) == lab.chat
    asked = {"account": "language/chat", "pool": "h100", "days": 1, "gpus": 1, "purpose": "Tests."}
    assert api(lab.alice).post("/api/v1/requests/", asked).data["account_path"] == "dialogue"
    listed = api(lab.alice).get("/api/v1/jobs/", {"project_path": "language/chat"}).data["results"]
    assert [each["id"] for each in listed] == [job.pk]


def test_a_project_that_takes_an_old_name_gets_it(lab):
    rename(lab, lab.chat, "dialogue")
    assert lab.add_account("chat", lab.language) == Account.at_path("language/chat")


def test_a_proposed_name_can_be_edited(lab, browse, api):
    asked = lab.ask(lab.outsider, lab.root, new_project="audoi")
    typed = {"first_day": "2027-03-01", "last_day": "2027-03-30", "gpus": 1, "purpose": "Hear."}
    edit = browse(lab.outsider).post
    assert "already has" in edit(f"/requests/{asked.pk}/edit/", typed | {"new_project": "vision"}).text
    edit(f"/requests/{asked.pk}/edit/", typed | {"new_project": "sound"})
    assert api(lab.outsider).get(f"/api/v1/requests/{asked.pk}/").data["new_project"] == "sound"
    api(lab.outsider).patch(f"/api/v1/requests/{asked.pk}/", {"new_project": "audio"})
    assert decisions.approve_request(actor=lab.director, request=asked).account.path == "audio"
