"""Files as people write and save them."""

import re
from pathlib import Path

import pytest

from gpuportal.core.lib.tables import InputError
from gpuportal.core.models import User
from gpuportal.lab_file.comparing import difference
from gpuportal.lab_file.description import Account, Person
from gpuportal.lab_file.services.applying import apply
from scheduling.models import Cluster
from tests.workbooks import workbook

from .files import described, lines, sheet

CLEAN = """
people:
  ann: {on_call: true, unix_account: "007"}
  ben: {}
tree:
  accounts:
    chat: {members: [ann, ben]}
"""


@pytest.mark.parametrize(
    "text",
    [
        "\ufeff---\n# Ours\n" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("on_call: true", "On-Call: Yes").replace("people", "People").replace('"007"', "007"),
        CLEAN.replace("[ann, ben]", '"ann, ben"').replace("{}", "{email: ~}"),
        "people: [{username: ann, on call: y, unix account: 007}, ben]\n"
        "tree: {accounts: [{name: chat, members: [ann, ben]}]}",
        CLEAN.replace("on_call: true", "<<: [{on_call: true}, {on_call: false, unix_account: x}]"),
        CLEAN.replace("ann:", "&boss ann:").replace("[ann", "[*boss "),
    ],
)
def test_other_spellings_mean_the_same(text):
    read = described(text)
    assert read.people == [
        Person("ann", unix_account="007", is_on_call=True, projects=[]),
        Person("ben", projects=[]),
    ]
    assert read.accounts[1:] == [Account("chat", is_project=True, managers=[], members=["ann", "ben"])]


def test_an_option_is_text_unless_it_is_declared_as_yes_or_no():
    (pool,) = described(
        "pools: {a: {clusters: {b: {options: {partition: no, jobs_dir: true, write_associations: on}}}}}"
    ).pools
    assert pool.clusters[0].options == {"partition": "no", "jobs_dir": "true", "write_associations": True}


BOMB = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
CHAIN = "a0: &a0 {}\n" + "".join(f"a{n}: &a{n} {{<<: *a{n - 1}}}\n" for n in range(1, 99))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("# Nothing", "lab.yaml: it is empty."),
        ("username,name\nann,Ann", "the file takes lines of `key: value`"),
        ("poeple: []", "line 1: the file has no key 'poeple'. Did you mean people?"),
        ("people:\n  ann:\n    shoe: 9", "line 3: ann has no key 'shoe'. It takes name, email,"),
        ("people: []\nPeople: []", "line 2: people is also on line 1."),
        ("people:\n\tann:", "line 2: this is not YAML: indent with spaces"),
        ("people: [ann", "this is not YAML"),
        ("people: []\n---\npeople: []", "line 2: this is not YAML"),
        ("people: \x01", "control characters"),
        ('people: ["a\\0"]', "null character"),
        ("people: [{name: Ann}]", "each of people needs a username"),
        ("people: {ann: {trusted: maybe}}", "trusted is true or false, not 'maybe'."),
        ("people: {ann: {name: [A, B]}}", "name takes one value."),
        ("tree: {accounts: [a/b]}", "has a slash in it"),
        ("pools: {a: {gpus: 1.5}}", "gpus is a whole number"),
        ("pools: {a: {settings: {gap_hours: 1e999}}}", "gap_hours is a number"),
        ("pools: {a: {settings: {min_slice: 30}}}", "min_slice: Add a unit"),
        ("pools: {a: {settings: {min_slice_s: 30s}}}", "Did you mean min_slice?"),
        ("pools: {a: {clusters: {b: {options: {partiton: x}}}}}", "Did you mean partition?"),
        ("allocations: [{account: a, pool: b}]", "lacks first_day, last_day, weight."),
        (
            "allocations: [{account: a, pool: b, weight: 1, first_day: 1/2/2027, last_day: x}]",
            "such as 2027-03-31",
        ),
        ("tree: &t {accounts: {a: *t}}", "no finished anchor"),
        pytest.param(BOMB, "the limit of 200,000 values", id="aliases"),
        pytest.param(CHAIN, "nested more than", id="merges"),
        pytest.param("[" * 100_000, "nest", id="depth"),
        pytest.param("#" * (2**21 + 1), "larger than the limit of 2 MiB", id="size"),
    ],
)
def test_a_wrong_file_is_refused_with_its_cause(text, cause):
    with pytest.raises(InputError, match=re.escape(cause)):
        described(text)


def test_the_guides_example_applies(db, cluster, time_machine):
    time_machine.move_to("2027-03-01")
    guide = (Path(__file__).parents[2] / "docs/guides/lab-file.md").read_text()
    example = re.search(r"```yaml\n(.*?)```", guide, re.DOTALL)[1]
    assert (
        apply(actor=User.objects.create_superuser("ana"), lab=described(example)).summary
        == "17 to add, 2 to change"
    )


ZOE = Person("zoe", "Zoë Roy", "z@example.org", is_trusted=True, projects=["chat", "vision"])
HEADER, ROW = "username,name,email,trusted,projects", 'zoe,Zoë Roy,z@example.org,yes,"chat, vision"'


@pytest.mark.parametrize(
    "content",
    [
        f"{HEADER}\n{ROW}",
        *(f"{heading},{HEADER.partition(',')[2]}\n{ROW}" for heading in ("User name", "Login", "USER")),
        f"{HEADER}\n" + ROW.replace("Zoë Roy", '"Zoë\xa0\nRoy"').replace(", ", "\n"),
        f"{HEADER}\n{ROW}\n\n{HEADER}\n{ROW}".encode("utf-16"),
        "New in May;;\r\n\r\nProject;E-Mail;Username;Trusted;First name;Surname\r\n"
        "chat;z@example.org;zoe;X;Zoë;Roy\r\nvision;;Zoe;;;\r\n".encode("cp1252"),
        pytest.param(
            workbook(
                [["Notes"]], [HEADER.split(","), ["zoe", "Zoë Roy", "z@example.org", True, "chat;vision"]]
            ),
            id="xlsx",
        ),
    ],
)
def test_a_spreadsheet_however_it_is_saved(content):
    assert sheet(content).people == [ZOE]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("name\nZoe", "header with username"),
        ("username\n", "no rows"),
        ("username,name\n,Zoe", "line 2: username is empty."),
        ("username,mail,email\nzoe,,", "names email twice"),
        ("username,trusted\nzoe,ask", "line 2: trusted is yes or no"),
        ("username,name\nzoe,Roy\nzoe,Lee", "line 3: zoe has another name at people.csv, line 2."),
    ],
)
def test_a_wrong_spreadsheet_is_refused_with_its_cause(content, cause):
    with pytest.raises(InputError, match=cause):
        sheet(content)


def test_newcomers_with_no_unix_account_are_noted_where_a_cluster_needs_one(lab, cluster):
    Cluster.objects.create(pool=lab.pool, name="gpu", backend="slurm", options={"slurm_conf": "/none"})
    (note,) = difference(sheet("username,unix account\nzoe,\nyan,yan\nbob,\n")).notes
    assert note.startswith("1 of the new people, such as zoe, will have no Unix account.")


def test_a_spreadsheet_only_adds_and_names_the_columns_that_it_skips(lab):
    text = "username,unix acount,administrator,default project,trusted\nbob,b,yes,chat,\n"
    done = apply(actor=lab.director, lab=sheet(text))
    assert lines(done.changes + done.kept) == [
        "add bob: member of language/chat",
        "add bob: default project language/chat",
    ]
    assert done.notes == [
        "The column 'unix_acount' is not read. Did you mean unix_account?",
        "The column 'administrator' is not read.",
    ]
