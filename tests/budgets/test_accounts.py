import pytest
from django.core.exceptions import PermissionDenied

from budgets.accounting.capacity import room_in
from budgets.selectors.balances import balance_of
from budgets.selectors.shares import shares
from budgets.services import accounts
from gpuportal import limits
from gpuportal.core import clock
from gpuportal.core.errors import Refused
from gpuportal.core.lib.durations import DAY
from tests.lab import HOUR, days, state


def use_of(lab, *wanted):
    found = shares(lab.pool, clock.now(), 7 * DAY)
    return [found[account.pk].used for account in wanted]


def test_a_manager_organises_their_own_subtree_alone(lab):
    created = accounts.create_account(actor=lab.manager, parent=lab.language, name="code", is_project=True)
    assert created.path == "language/code"
    with pytest.raises(PermissionDenied):
        accounts.create_account(actor=lab.manager, parent=lab.root, name="mine", is_project=True)
    with pytest.raises(PermissionDenied):
        accounts.set_member(actor=lab.manager, account=lab.vision, user=lab.manager)


@pytest.mark.parametrize(("name", "message"), [("CHAT", "already has"), ("a/b", "slash"), ("", "blank")])
def test_names_are_checked(lab, name, message):
    with pytest.raises(Refused, match=message):
        lab.add_account(name, lab.language)


def test_a_project_is_a_leaf(lab):
    with pytest.raises(Refused, match="is a project"):
        lab.add_account("below", lab.chat)


def test_the_tree_has_a_greatest_depth(lab):
    parent = lab.root
    for _ in range(limits.TREE_DEPTH):
        parent = lab.add_account("level", parent, manager=lab.manager)
    with pytest.raises(Refused, match="20 levels"):
        lab.add_account("level", parent)


def test_an_account_cannot_move_under_its_own_child(lab):
    child = lab.add_account("models", lab.language, manager=lab.manager)
    with pytest.raises(Refused, match="under itself"):
        accounts.move_account(actor=lab.director, account=lab.language, parent=child)


def test_a_move_takes_the_subtree_along_and_must_fit(lab):
    group = lab.add_account("applied", lab.root, manager=lab.outsider)
    lab.fund(lab.language, 4)
    with pytest.raises(Refused, match="4 GPUs more weight"):
        accounts.move_account(actor=lab.director, account=lab.language, parent=group)

    lab.fund(group, 4)
    accounts.move_account(actor=lab.director, account=lab.language, parent=group)
    lab.chat.refresh_from_db()
    assert lab.chat.path == "applied/language/chat"
    assert lab.chat.lineage_ids == [lab.root.pk, group.pk, lab.language.pk, lab.chat.pk]


def test_past_use_outlives_its_member_and_its_project(lab):
    allocation, _ = lab.fund_halves()
    job = lab.start(lab.alice, gpus=2)
    lab.sleep("1h")
    lab.cluster.exit(job)
    lab.dispatch()

    accounts.remove_member(actor=lab.manager, account=lab.chat, user=lab.alice)
    lab.cut(allocation, 0)
    accounts.archive_account(actor=lab.manager, account=lab.chat)

    assert use_of(lab, lab.language, lab.chat) == [2 * HOUR, 2 * HOUR]


def test_a_move_leaves_past_use_with_the_old_parent(lab):
    parents_allocation = lab.fund(lab.language, 8)
    lab.fund(lab.chat, 4)
    group = lab.add_account("applied", lab.root, manager=lab.outsider)
    lab.fund(group, 4)
    lab.start(lab.alice)
    lab.sleep("1h")

    accounts.move_account(actor=lab.director, account=lab.chat, parent=group)
    lab.wait("2h")

    assert use_of(lab, lab.language, group, lab.chat) == [HOUR, 2 * HOUR, 3 * HOUR]
    assert balance_of(parents_allocation).used == HOUR


def test_archiving_needs_an_empty_account_and_cancels_its_queue(lab):
    with pytest.raises(Refused, match="Archive or move"):
        accounts.archive_account(actor=lab.director, account=lab.language)
    job = lab.submit(lab.sam)
    accounts.archive_account(actor=lab.manager, account=lab.speech)
    lab.dispatch()
    assert (state(job), job.note) == ("cancelled", "Its project was archived.")


def test_the_root_keeps_a_manager(lab):
    with pytest.raises(Refused, match="at least one manager"):
        accounts.remove_member(actor=lab.director, account=lab.root, user=lab.director)
    assert lab.root.memberships.exists()


def test_a_funded_project_can_take_its_budget_into_a_new_group_of_a_full_parent(lab):
    lab.fund(lab.language, 8)
    lab.fund(lab.chat, 8)
    lab.sleep("5d")
    group = lab.add_account("models", lab.language, manager=lab.outsider)
    accounts.move_account(actor=lab.manager, account=lab.chat, parent=group, with_budget=True)

    found = shares(lab.pool, clock.now(), DAY)
    assert [found[account.pk].weight for account in (lab.language, group, lab.chat)] == [8, 8, 8]
    assert room_in(lab.language, lab.pool, days(10)).free_weight == 0
