"""The Slurm account of each account of the tree."""

from importlib import import_module
from types import SimpleNamespace

import pytest
from django.apps import apps
from django.db import connection

from budgets.engine_accounts import free_name
from budgets.models import Account
from budgets.services import accounts
from budgets.services.engine_accounts import set_engine_account
from gpuportal.core.errors import Refused


def project_of(engine_account):
    return Account.objects.filter(is_project=True, engine_account=engine_account.lower()).first()


@pytest.mark.parametrize(
    ("path", "taken", "name"),
    [
        ("vision/Depth Maps", [], "depth-maps"),
        ("vision/llama3.1", [], "llama3.1"),
        ("vision/eval", ["eval"], "vision-eval"),
        ("vision/eval", ["eval", "vision-eval"], "vision-eval-2"),
        ("vision/Root", [], "vision-root"),
        ("Root", [], "root-2"),
        ("Größe", [], "groe"),
        ("視覚", ["account"], "account-2"),
        ("a,b cluster=x'", [], "ab-clusterx"),
        ("x" * 100, ["x" * 36], "x" * 36 + "-2"),
    ],
)
def test_a_derived_name_is_flat_plain_and_free(path, taken, name):
    assert free_name(path, taken) == name


def test_two_projects_of_one_name_get_two_accounts_and_keep_them_through_a_rename_and_a_move(lab):
    other = lab.add_account("Chat", lab.root, members=[lab.bob])
    accounts.rename_account(actor=lab.director, account=lab.chat, name="dialogue")
    accounts.move_account(actor=lab.director, account=lab.chat, parent=lab.root)
    assert (project_of("CHAT"), project_of("chat-2")) == (lab.chat, other)
    assert project_of("language") is project_of("") is None


def test_a_project_may_share_its_groups_account_but_not_another_projects(lab):
    set_engine_account(actor=lab.director, account=lab.chat, engine_account=" Language ")
    assert project_of("language") == lab.chat
    with pytest.raises(Refused, match="language/chat already has"):
        set_engine_account(actor=lab.director, account=lab.speech, engine_account="language")


@pytest.mark.parametrize("name", ["", "a,b", "a=b", "-i", "a|b", "a'b", "a\nb", "x" * 101])
def test_a_name_that_sacctmgr_would_misread_is_refused(lab, name):
    with pytest.raises(Refused) as refusal:
        set_engine_account(actor=lab.director, account=lab.chat, engine_account=name)
    assert refusal.value.field == "engine_account"


def test_the_migration_gives_open_projects_the_names_that_scripts_use(lab):
    accounts.archive_account(actor=lab.director, account=lab.speech)
    newer = [lab.add_account("speech", lab.root, members=[]), lab.add_account("language", lab.language)]
    Account.objects.update(engine_account="")
    migration = import_module("budgets.migrations.0007_engine_accounts")
    migration.name_accounts(apps, SimpleNamespace(connection=connection))
    assert [project_of("speech"), project_of("language")] == newer
    names = dict(Account.objects.values_list("path", "engine_account"))
    assert (names[""], names["language"], names["language/speech"]) == (
        "root",
        "language-2",
        "language-speech",
    )
