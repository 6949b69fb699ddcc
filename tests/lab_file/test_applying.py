from datetime import timedelta

import pytest
import yaml
from django.core.exceptions import PermissionDenied
from django.db import connection, transaction
from django.test.utils import CaptureQueriesContext
from django.utils import timezone

from budgets.models import Account as StoredAccount
from budgets.models import Allocation as StoredAllocation
from budgets.models import Membership
from budgets.models import Pool as StoredPool
from budgets.services import accounts
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.models import AuditEvent, Delivery, User
from gpuportal.core.services import people
from gpuportal.lab_file.comparing import difference
from gpuportal.lab_file.description import Account, Allocation, Cluster, Lab, Person, Pool
from gpuportal.lab_file.formats.writing import lab_as_yaml
from gpuportal.lab_file.services.applying import apply, preview
from scheduling.backends.protocol import Finding, Severity
from scheduling.models import Cluster as StoredCluster

from .files import described, lines


def applied(lab, text, **options):
    """Whatever is applied, a second time changes nothing."""
    done = apply(actor=lab.director, lab=described(text), **options)
    assert difference(described(text), actor=lab.director, **options).changes == []
    return lines(done.changes)


def problems(lab, text, **options):
    return preview(actor=lab.director, lab=described(text), **options).problems


def exported():
    return yaml.safe_load(lab_as_yaml())


def test_an_empty_portal_gets_everything_and_a_second_time_changes_nothing(db):
    boss = User.objects.create_superuser("boss")
    days = timezone.localdate(), timezone.localdate() + timedelta(days=29)
    described = Lab(
        people=[Person("ann", unix_account="ann", default_project="nlp/a"), Person("ben", projects=["b"])],
        accounts=[
            Account("nlp/a", members=["ANN"]),
            Account("nlp/b"),
            Account("nlp/c"),
            Account("nlp", managers=["ben"]),
        ],
        pools=[Pool("h100", clusters=[Cluster("here", "local", {"virtual_nodes": 1, "virtual_gpus": 8})])],
        allocations=[
            *(Allocation(f"nlp/{name}", "h100", *days, 8 / 3) for name in "abc"),
            Allocation("nlp", "h100", *days, 8),
        ],
    )

    shown = preview(actor=boss, lab=described)
    assert (shown.problems, shown.summary, User.objects.count()) == ([], "17 to add", 1)
    apply(actor=boss, lab=described, fingerprint=shown.fingerprint)

    assert StoredPool.objects.get().gpus == 8
    assert StoredAllocation.objects.get(account__path="nlp/c").granted == pytest.approx(8 / 3 * 30 * 86400)
    assert User.objects.get(username="ann").memberships.get(is_default=True).account.path == "nlp/a"
    assert preview(actor=boss, lab=described).changes == []


AWKWARD = """
people:
  director: {administrator: yes, name: "Zoë: #1 ", email: z@example.org}
  no: {unix_account: "null", on_call: true, default_project: "1e3/off"}
  007: {trusted: true, active: false}
  "null":
tree:
  name: "2027"
  managers: [no]
  accounts:
    1e3:
      managers: [007]
      accounts:
        off: {members: [no, null], managers: [director], default_pool: Spare}
        "<<": {members: []}
    empty group: {accounts: {}}
pools:
  h100:
    gpus: 12
    settings: {max_limit: 2d, gap_hours: 0.00001, stop_parked: true, log_stall: 0s}
    clusters:
      main: {backend: slurm, governed: true, options: {partition: "1"}}
  spare: {gpus: 0}
"""


def test_an_export_changes_nothing_and_reproduces_the_lab_in_an_empty_portal(db, cluster):
    director = User.objects.create_superuser("director")
    with transaction.atomic():
        apply(actor=director, lab=described(AWKWARD))
        text = lab_as_yaml()
        found = difference(described(text), actor=director, remove=True)
        assert (found.changes, found.notes, found.problems) == ([], [], [])
        transaction.set_rollback(True)

    apply(actor=director, lab=described(text))
    assert lab_as_yaml() == text
    assert set(User.objects.values_list("username", flat=True)) == {"director", "no", "007", "null"}
    assert Membership.objects.get(account__parent=None).user.username == "no"
    assert Membership.objects.get(is_default=True).account.path == "1e3/off"
    assert not StoredAccount.objects.get(name="empty group").is_project
    assert StoredAccount.objects.get(name="off").default_pool.name == "spare"
    assert StoredPool.objects.get(name="h100").settings.max_limit_s == 2 * 86400
    assert StoredCluster.objects.get().options == {"partition": "1", "slurm_conf": "/etc/slurm/slurm.conf"}


def test_changes_say_what_was_and_what_will_be_and_are_in_the_audit_trail(lab):
    last = AuditEvent.objects.latest("id").pk
    text = """
        people:
          ALICE: {email: a@example.org, trusted: false}
        tree:
          accounts:
            Vision: {managers: [bob], members: [bob, sam]}
        pools:
          H100: {gpus: 12, settings: {min_slice: 10m}}
    """
    assert applied(lab, text) == [
        "change alice: mail none → a@example.org, trusted yes → no",
        "change bob: manager of vision",
        "add sam: member of vision",
        "change pool h100: gpus 16 → 12, min_slice 5m → 10m",
    ]
    events = AuditEvent.objects.filter(pk__gt=last, actor=lab.director).order_by("id")
    assert [event.action for event in events] == [
        "person.change",
        "account.set_member",
        "account.set_member",
        "pool.change_settings",
        "pool.resize",
        "lab.apply",
    ]


def without_sam_and_speech():
    file = exported()
    del file["people"]["sam"], file["people"]["bob"]["trusted"], file["people"]["director"]
    language = file["tree"]["accounts"]["language"]
    del language["accounts"]["speech"]
    language["accounts"]["chat"]["members"].remove("amir")
    return yaml.dump(file)


def test_nothing_is_removed_unless_asked_and_then_history_stays(lab):
    text, before = without_sam_and_speech(), lab_as_yaml()
    removals = [
        "remove bob: no longer trusted",
        "remove amir: no longer member of language/chat",
        "remove language/speech: archive",
        "remove sam: deactivate",
    ]
    assert lines(apply(actor=lab.director, lab=described(text)).kept) == removals
    assert lab_as_yaml() == before

    assert applied(lab, text, remove=True) == removals
    assert Membership.objects.filter(user=lab.sam, user__is_active=False, account=lab.speech).exists()


def test_a_default_project_goes_with_the_membership(lab):
    accounts.choose_default_project(actor=lab.amir, project=lab.chat)
    assert "remove amir: no longer member of language/chat" in applied(
        lab, without_sam_and_speech(), remove=True
    )
    assert not lab.amir.memberships.filter(is_default=True).exists()


def test_someone_who_was_deactivated_comes_back_only_if_the_file_says_so(lab):
    people.change_person(actor=lab.director, person=lab.sam, is_active=False)
    assert difference(described("people: [sam]")).notes == ["sam is deactivated, and stays so."]
    assert applied(lab, "people: {sam: {active: true}}") == ["change sam: active no → yes"]


def test_what_the_portal_stores_in_another_spelling_is_no_difference(lab):
    assert applied(lab, "people: {\ufb01n: {email: Fin@Example.ORG}}") == ["add fin: Fin@example.org"]


def test_a_section_that_is_not_there_removes_nothing(lab):
    assert applied(lab, "pools: {h100: }", remove=True) == []


def test_one_refusal_undoes_everything_and_the_preview_foretells_it(lab):
    lab.fund(lab.language, 8)
    lab.fund(lab.speech, 1)
    text, before = without_sam_and_speech(), lab_as_yaml()
    cause = "Cannot remove language/speech: End the allocations of language/speech first."
    assert problems(lab, text, remove=True) == [cause]
    with pytest.raises(Refused, match=cause):
        applied(lab, text, remove=True)
    assert lab_as_yaml() == before


@pytest.mark.parametrize("line", ["administrator: false", "active: false"])
def test_nobody_locks_themselves_out(lab, line):
    assert problems(lab, f"people: {{director: {{{line}}}, bob: {{administrator: true}}}}") == [
        "lab.yaml, line 1: director: You would lock yourself out. Have another administrator apply this."
    ]


def test_removing_spares_whoever_applies_it(lab):
    for text in ("people: [director]", "people: [bob]"):
        applied(lab, text, remove=True)
        assert User.objects.filter(username="director", is_active=True, is_superuser=True).exists()


def test_only_what_was_shown_is_applied(lab):
    wanted = described("people: {bob: {email: b@example.org}, new: }")
    shown = preview(actor=lab.director, lab=wanted)
    people.change_person(actor=lab.director, person=lab.bob, email="own@example.org")
    with pytest.raises(Conflict, match="has changed since"):
        apply(actor=lab.director, lab=wanted, fingerprint=shown.fingerprint)
    assert not User.objects.filter(username="new").exists()


def test_all_problems_are_listed_at_once_with_their_lines(lab):
    text = """
        people:
          new: {email: nowhere}
          bob: {default_project: chat}
          BOB:
        tree:
          accounts:
            language: {members: [sam]}
            vision: {members: [alise]}
            audio: {was: sound}
        pools:
          a100:
          h100: {clusters: {h100: {backend: slurm}}}
    """
    assert [problem.removeprefix("lab.yaml, line ") for problem in problems(lab, text)] == [
        "2: new (email): Enter a valid email address.",
        "4: BOB: They are listed twice, first at lab.yaml, line 3.",
        "9: audio (was): There is no account 'sound' to rename or move.",
        "7: language: It is a group, and cannot become a project.",
        "7: language: language is not a project, so it has managers and no members.",
        "8: vision: Nobody has the username 'alise'. Did you mean alice?",
        "3: bob: They are not in a project language/chat, so it cannot be their default.",
        "11: pool a100: A new pool needs its number of gpus, or a cluster.",
        "12: cluster h100: Its backend is local, and cannot be changed. Add another cluster instead.",
    ]


def test_was_renames_and_moves_an_account_with_all_that_is_in_it(lab):
    text = """
        tree:
          accounts:
            nlp: {was: language, managers: [manager], accounts: {chat: {members: [alice, amir]}}}
            perception:
              accounts:
                Vision: {was: vision, members: [bob]}
                audio: {was: language/speech, members: [sam]}
    """
    applied(lab, text, remove=True)
    paths = dict(StoredAccount.objects.filter(archived_at=None).values_list("pk", "path"))
    assert [paths[each.pk] for each in (lab.chat, lab.speech, lab.vision)] == [
        "nlp/chat",
        "perception/audio",
        "perception/Vision",
    ]
    assert len(paths) == 6


def test_an_old_file_does_not_undo_or_repeat_what_was_renamed_or_archived_since(lab):
    text = lab_as_yaml()
    accounts.rename_account(actor=lab.director, account=lab.language, name="nlp")
    accounts.archive_account(actor=lab.director, account=lab.vision)
    found = difference(described(text), actor=lab.director, remove=True)
    assert (found.changes, found.problems) == ([], [])
    assert found.notes == ["language is now nlp, and stays there.", "vision is archived, and stays as it is."]


def test_what_a_providers_group_gave_is_neither_exported_nor_removed(lab):
    User.objects.filter(pk=lab.sam.pk).update(came_by_group=True, marks_from_groups=["is_trusted"])
    Membership.objects.filter(user=lab.sam).update(from_group=True)
    assert "sam" not in lab_as_yaml()
    assert applied(lab, lab_as_yaml(), remove=True) == []


def test_a_private_option_is_not_exported_shown_or_lost(lab):
    k8s = "{backend: kubernetes, options: {kubeconfig: /k, pod_template: s3cr3t}}"
    text = f"pools:\n h100:\n  clusters:\n   k8s: {k8s}"
    assert "s3cr3t" not in str(applied(lab, text)) + lab_as_yaml()
    assert applied(lab, lab_as_yaml().replace("/k\n", "/other\n"), remove=True) == [
        "change cluster k8s: kubeconfig /k → /other"
    ]
    assert StoredCluster.objects.get(name="k8s").options["pod_template"] == "s3cr3t"


def test_a_cluster_that_does_not_answer_stops_it_all(lab, monkeypatch):
    monkeypatch.setattr(lab.cluster, "check", lambda governed: [Finding(Severity.PROBLEM, "No answer.")])
    text = "{people: [new], pools: {a100: {clusters: {far: {backend: slurm, options: {partition: gpu}}}}}}"
    assert problems(lab, text) == ["cluster far: No answer."]


def test_an_allocation_is_granted_once_and_must_fit(lab):
    text = "allocations: [{account: %s, pool: h100, first_day: 2027-01-01, last_day: 2027-03-31, weight: 10}]"
    assert applied(lab, text % "vision") == ["add vision: 10 GPUs of h100, 1 Mar to 31 Mar 2027"]
    assert "Lab has 6 GPUs left" in problems(lab, text % "language")[0]


def test_two_people_with_one_unix_account_are_pointed_out(lab):
    (note,) = difference(described("people: {bob: {unix_account: b}, new: {unix_account: b}}")).notes
    assert note.startswith("2 people share the Unix account b, such as bob and new.")


def crowd(size):
    return Lab(
        people=[Person(f"p{n}", email=f"p{n}@example.org", projects=["vision"]) for n in range(size)],
        allocations=[Allocation("vision", "h100", timezone.localdate(), timezone.localdate(), 1)],
    )


def test_nobody_is_mailed_unless_invited_and_then_only_newcomers(lab, settings):
    settings.SENDS_MAIL = True
    apply(actor=lab.director, lab=crowd(3))
    preview(actor=lab.director, lab=crowd(4), invite=True)
    assert not Delivery.objects.exists()
    apply(actor=lab.director, lab=crowd(4), invite=True)
    assert Delivery.objects.get().recipient.username == "p3"


def test_comparing_takes_as_many_queries_for_a_crowd(lab, django_assert_num_queries):
    difference(crowd(1))  # the days' time zones are read once
    with CaptureQueriesContext(connection) as for_one:
        difference(crowd(1))
    apply(actor=lab.director, lab=Lab(people=crowd(10).people))
    with django_assert_num_queries(len(for_one)):
        assert len(difference(crowd(150)).changes) == 281


def test_more_changes_than_the_limit_are_refused(lab, monkeypatch):
    monkeypatch.setattr("gpuportal.limits.LAB_CHANGES", 4)
    with pytest.raises(Refused, match="That is 5 changes, and the limit is 4"):
        apply(actor=lab.director, lab=crowd(2))


def test_only_an_administrator_may(lab):
    for service in (preview, apply):
        with pytest.raises(PermissionDenied):
            service(actor=lab.manager, lab=described("tree: {accounts: {language: {accounts: [new]}}}"))
    with pytest.raises(PermissionDenied):
        accounts.choose_default_project(actor=lab.manager, project=lab.chat, person=lab.alice)
