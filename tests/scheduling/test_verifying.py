"""The `lab` fixture verifies the books after every test. These show that it would notice."""

from datetime import timedelta

import pytest
from django.core.management import CommandError, call_command
from django.db import transaction
from django.db.models import F, QuerySet

from budgets.models import Allocation, FundedInterval, LedgerEntry, Pool, Rate
from scheduling import tasks
from scheduling.models import Job, Run
from scheduling.monitoring.reconciliation import differences_in
from tests.lab import news

MINUTE = timedelta(minutes=1)


@pytest.fixture
def books(lab):
    """One run of 2 GPUs that ended after 10 minutes, and one that goes on. Damage is undone afterwards."""
    lab.fund_halves()
    ended, _ = lab.start(lab.alice, 2), lab.start(lab.bob, 4)
    lab.wait("10m")
    lab.cluster.exit(ended)
    lab.dispatch()
    assert list(differences_in(lab.pool)) == []
    with transaction.atomic():
        yield
        transaction.set_rollback(True)


def damage(model, **changes):
    """Past the guards of tables that are append-only."""
    return lambda: QuerySet(model).update(**changes)


def charge_again():
    interval = FundedInterval.objects.exclude(ends_at=None).get()
    interval.pk = None
    interval.save()


@pytest.mark.parametrize(
    ("do_damage", "named"),
    [
        (
            damage(Allocation, charged=0),
            "chat shows 0 GPU-seconds charged. Its runs come to 1,200",
        ),
        (damage(Allocation, granted=7), "shows 7 GPU-seconds granted. Its grants come to 20,736,000"),
        (damage(Rate, gpu_seconds=9), "Its grants come to 9, and its ledger to 20,736,000"),
        (damage(LedgerEntry, gpu_seconds=-5), "Its runs come to 1,200, and its ledger to 5"),
        (damage(Job, gpus=1), "is charged for other GPUs than it held"),
        (damage(Run, started_at=F("started_at") + MINUTE), "is charged for time before it started"),
        (damage(Run, ended_at=F("started_at") + MINUTE), "is charged for time after it ended"),
        (damage(Run, ended_at=F("ended_at") + MINUTE), "has not paid for 60 seconds of its slice"),
        (damage(FundedInterval, run_id=F("run_id") + 10**6), "is charged to another project or pool"),
        (lambda: FundedInterval.objects.filter(ends_at=None).delete(), "no allocation pays for it"),
        (charge_again, "is charged twice for the same time"),
        (damage(Pool, gpus=15), "Rule 1 is broken. The accounts in Lab would have 1 GPU more weight"),
        (
            lambda: QuerySet(Rate).filter(allocation__account__name="chat").update(weight=9),
            "Rule 1 is broken. The accounts in language would have 1 GPU more weight",
        ),
    ],
)
def test_each_kind_of_damage_is_named(books, capsys, do_damage, named):
    do_damage()
    with pytest.raises(CommandError):
        call_command("verify")
    assert named in capsys.readouterr().out


def test_a_pool_that_has_shrunk_is_no_difference(lab, books, capsys):
    lab.configure(gpus=8)
    call_command("verify")
    assert capsys.readouterr().out == "The books add up.\n"


def test_it_runs_once_a_night_and_alerts_on_call(lab, books, browse):
    tasks.verify_books()
    Allocation.objects.update(charged=0)
    tasks.verify_books()
    assert (news(lab.on_call), "They added up" in browse(lab.on_call).get("/repairs/").text) == ([], True)

    lab.sleep("15h")
    tasks.verify_books()
    (alert,) = news(lab.on_call)
    assert alert.startswith("The books of h100 do not add up. Allocation")


def test_on_call_can_ask_on_the_page_and_through_the_api(lab, books, browse, api):
    assert api(lab.on_call).post("/api/v1/pools/h100/verify/").json() == {"differences": []}
    Allocation.objects.update(charged=0)
    assert "Its runs come to 1,200" in browse(lab.on_call).post("/repairs/h100/verify/", follow=True).text
