"""Hours nest as weights do, however they get below a parent."""

from importlib import import_module

import pytest
from django.apps import apps
from django.db import transaction

from budgets.accounting.capacity import room_in
from budgets.accounting.timeline import Span
from budgets.models import Rate
from budgets.selectors.balances import balance_of
from budgets.services import accounts, adjusting, decisions, moving
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Refused
from scheduling.monitoring.reconciliation import differences_in
from tests.lab import HOUR, days

book_moved_hours = import_module("budgets.migrations.0004_fixed_days_and_former_paths").book_moved_hours


@pytest.fixture
def saver(lab):
    """vision has 6 GPUs and 4,320 hours unspent. Nine days are left, for which language has 6 GPUs."""
    allocation = lab.fund(lab.vision, 6)
    lab.sleep("20d 15h")
    lab.fund(lab.language, 6, period=days(9))
    return allocation


def move(lab, account, parent, **options):
    return accounts.move_account(actor=lab.director, account=account, parent=parent, **options)


def ungranted(lab, group):
    return room_in(group, lab.pool, days(1)).ungranted_seconds / HOUR


def test_a_project_cannot_bring_more_hours_than_its_new_parent_has(lab, saver):
    with pytest.raises(Refused, match="brings 4,320 unspent GPU-hours in h100, and language lacks 3,024"):
        move(lab, lab.vision, lab.language)


def test_a_project_can_leave_its_savings_behind(lab, saver):
    move(lab, lab.vision, lab.language, leave_savings=True)
    assert (balance_of(saver).left, balance_of(saver).weight) == (1296 * HOUR, 6)
    assert ungranted(lab, lab.language) == 0


def test_a_move_with_its_budget_grants_all_unspent_hours(lab, saver):
    move(lab, lab.vision, lab.language, with_budget=True)
    assert lab.language.allocations.latest("id").granted == 4320 * HOUR
    assert ungranted(lab, lab.language) == 1296


def test_hours_without_any_weight_must_fit_too(lab, saver):
    moving.hand_back(actor=lab.bob, allocation=saver)
    with pytest.raises(Refused, match="brings 3,024 unspent GPU-hours"):
        move(lab, lab.vision, lab.language)


def test_a_group_brings_what_its_projects_saved_from_its_last_budget(lab):
    for after in (0, 10):
        lab.fund(lab.language, 2, period=days(10, after=after))
    lab.fund(lab.chat, 2, period=days(20))
    lab.sleep("9d 15h")
    applied = lab.add_account("applied", lab.root, manager=lab.outsider)
    lab.fund(applied, 2, period=days(10))
    with pytest.raises(Refused, match="language brings 960 unspent GPU-hours"):
        move(lab, lab.language, applied)


def test_an_extension_of_a_project_that_has_moved_brings_its_hours(lab):
    allocation = lab.fund(lab.vision, 2, period=days(10))
    asked = lab.ask(
        lab.bob, lab.vision, 240, period=days(10, after=10), kind="extension", based_on=allocation
    )
    lab.sleep("10d")
    lab.fund(lab.language, 2, period=days(10))
    move(lab, lab.vision, lab.language)
    with pytest.raises(Refused, match="language lacks 240 GPU-hours"):
        decisions.approve_request(actor=lab.manager, request=asked)
    lab.fund(lab.language, 1, period=days(10))
    decisions.approve_request(actor=lab.manager, request=asked)
    assert Rate.objects.filter(parent=lab.language, kind="move").get().gpu_seconds == 480 * HOUR


def test_hours_that_one_period_has_lent_to_the_next_are_not_granted_again(lab):
    for after in (0, 10):
        lab.fund(lab.language, 2, period=days(10, after=after))
    spender = lab.fund(lab.chat, 1, period=days(20))
    lab.start(lab.alice, gpus=16)
    lab.wait("2d")
    lab.cut(spender, 0)
    # 480 hours are left of the two periods together, and the grant takes 432.
    lab.fund(lab.speech, 1, period=days(18))
    assert ungranted(lab, lab.language) == 48


def move_as_the_first_release_did(lab, allocation, parent):
    old_parent, account = allocation.account.parent_id, allocation.account
    account.parent = parent
    account.save()
    ahead = [Span(to_seconds(clock.now()), to_seconds(allocation.ends_at), 6)]
    leaving = {"gpu_seconds": -1296 * HOUR, "parent_id": old_parent}
    adjusting.add_rates(allocation, adjusting.opposite(ahead), Rate.Kind.MOVE, **leaving)
    adjusting.add_rates(allocation, ahead, Rate.Kind.MOVE, gpu_seconds=1296 * HOUR)


def test_verify_names_hours_that_do_not_nest_until_that_is_put_right(lab, saver):
    move_as_the_first_release_did(lab, saver, lab.language)
    (difference,) = differences_in(lab.pool)
    assert "has 3,024 unspent GPU-hours that do not count against language" in difference

    book_moved_hours(apps, None)
    (difference,) = differences_in(lab.pool)
    assert "The accounts in language have 3,024 more GPU-hours in h100 than it has" in difference
    lab.cut(saver, 0)


def test_the_upgrade_finds_nothing_wrong_with_a_move_that_fitted(lab):
    allocation = lab.fund(lab.vision, 6)
    lab.fund(lab.language, 6)
    lab.start(lab.bob, gpus=1)
    lab.sleep("20d 15h")
    lab.cluster.exit(lab.bob.jobs.get())
    lab.dispatch()
    move_as_the_first_release_did(lab, allocation, lab.language)
    book_moved_hours(apps, None)
    assert (list(differences_in(lab.pool)), ungranted(lab, lab.language)) == ([], 495)


def test_a_refund_after_a_move_into_a_full_parent_is_no_difference(lab, saver):
    job = lab.start(lab.bob, gpus=8, slice="8h")
    lab.sleep("4h")
    move(lab, lab.vision, lab.add_account("new", lab.root, manager=lab.outsider), with_budget=True)
    lab.sleep("1h")
    lab.cluster.lose(job)
    lab.dispatch()
    assert (balance_of(saver).left, list(differences_in(lab.pool))) == (4320 * HOUR, [])


@pytest.mark.parametrize(
    ("kind", "weight", "hours", "days_ago", "named"),
    [
        ("transfer", 0, 1, 0, "The two sides of the transfers in h100 differ by 3,600 GPU-seconds"),
        ("cut", -7, 0, 0, "has given up 1 GPU more than it had"),
        ("loan", -1, 0, 0, "disagree about their loan"),
        ("cut", -1, 0, 1, "has a cut for time that had already passed"),
    ],
)
def test_verify_names_what_is_made_lost_or_backdated(lab, saver, kind, weight, hours, days_ago, named):
    span = Span(to_seconds(clock.now()) - days_ago * 24 * HOUR, to_seconds(saver.ends_at), weight)
    other = lab.language.allocations.get() if kind == "loan" else None
    with transaction.atomic():
        adjusting.add_rates(saver, [span], kind, gpu_seconds=hours * HOUR, counterpart=other)
        assert named in " ".join(differences_in(lab.pool))
        transaction.set_rollback(True)
