from io import StringIO

import pytest
from django.core.management import CommandError, call_command

from budgets.models import Account
from gpuportal.core.models import AuditEvent, User
from gpuportal.core.services import people
from scheduling.models import Cluster

NEW_LAB = """
people: {lead: {administrator: true}, ann: }
tree: {accounts: {chat: {members: [ann]}}}
pools: {h100: {clusters: {main: {backend: slurm, governed: true, options: {partition: gpu}}}}}
"""


@pytest.fixture
def apply(tmp_path, monkeypatch):
    monkeypatch.delenv("SUDO_USER", raising=False)

    def run(text, *flags, name="lab.yaml"):
        (tmp_path / name).write_text(text)
        call_command("apply", tmp_path / name, *flags, stdout=(out := StringIO()))
        return out.getvalue()

    return run


@pytest.fixture
def answer(monkeypatch):
    def with_(reply):
        monkeypatch.setattr("sys.stdin.isatty", lambda: True)
        monkeypatch.setattr("builtins.input", lambda _: reply())

    return with_


def test_one_command_takes_an_empty_portal_to_governed(db, cluster, apply, client):
    said = apply(NEW_LAB, "--yes")
    assert "lead becomes the first administrator." in said
    assert Cluster.objects.get().is_governed
    assert set(AuditEvent.objects.values_list("actor_name", flat=True)) == {"lead"}
    assert 'type="password"' in client.get(said.split()[-1], follow=True).text
    assert apply(NEW_LAB) == "Nothing to change.\n"


def test_an_empty_portal_stays_empty_unless_it_is_confirmed_and_works(db, cluster, apply, answer):
    assert "  + ann: member of chat\n" in apply(NEW_LAB, "--dry-run")
    with pytest.raises(CommandError, match="Add --yes"):
        apply(NEW_LAB)
    with pytest.raises(CommandError, match="Name the first with --as"):
        apply("people: [ann]", "--yes")
    with pytest.raises(CommandError, match="never run as root"):
        apply("people: {ann: {unix_account: root}}", "--yes", "--as", "lead")
    answer(lambda: "")
    with pytest.raises(CommandError, match="Nothing was applied"):
        apply(NEW_LAB)
    assert (User.objects.count(), Account.objects.count()) == (0, 0)


def test_among_administrators_it_acts_as_the_one_who_is_named_or_ran_sudo(lab, apply, monkeypatch):
    people.change_person(actor=lab.director, person=lab.bob, is_superuser=True, unix_account="rob")
    with pytest.raises(CommandError, match="with --as: bob, director"):
        apply("people: [a]", "--yes")
    with pytest.raises(CommandError, match="No active administrator has the username sam"):
        apply("people: [a]", "--yes", "--as", "sam")
    assert "as director" in apply("people: [a]", "--yes", "--as", "Director")
    monkeypatch.setenv("SUDO_USER", "rob")
    assert "Applied 1 change, as bob" in apply("Username\nb", "--yes", name="People.CSV")


def test_a_change_while_the_question_stands_is_noticed(lab, apply, answer):
    answer(lambda: people.create_person(actor=lab.director, username="a") and "y")
    with pytest.raises(CommandError, match="has changed since"):
        apply("people: [a, b]")
    answer(lambda: "Y")
    assert "Applied 1 change" in apply("people: [a, b]")


def test_a_name_cannot_steer_the_terminal(lab, apply):
    assert "  + a: \\x1b[2K\\nB\n" in apply('people: {a: {name: "\\e[2K\\nB"}}', "--dry-run")


def test_export_writes_what_apply_takes_and_overwrites_nothing_else(lab, apply, tmp_path):
    call_command("export", tmp_path / "out.yaml", stdout=StringIO())
    call_command("export", stdout=(out := StringIO()))
    assert out.getvalue() == (tmp_path / "out.yaml").read_text()
    assert apply(out.getvalue(), "--remove") == "Nothing to change.\n"
    with pytest.raises(CommandError, match=r"like portal\.yaml"):
        call_command("export", tmp_path / "portal.sqlite3")
