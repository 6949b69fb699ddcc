from datetime import date
from io import BytesIO

import pytest
from django.core.exceptions import PermissionDenied

from budgets.accounting.periods import Period
from budgets.models import Allocation
from budgets.rollover.calendar import next_period
from budgets.rollover.sheets import HEADER, read_weights, rows_of
from budgets.selectors.shares import shares
from budgets.services import accounts, loans
from budgets.services.rollover import apply_rollover, preview_rollover
from gpuportal.core import clock
from gpuportal.core.errors import Conflict, Refused
from gpuportal.core.lib.durations import DAY
from tests.lab import HOUR, days, news
from tests.workbooks import workbook

NEXT = Period(date(2027, 3, 31), date(2027, 6, 30))


@pytest.fixture
def plan(lab):
    """The arguments for planning the whole lab. language has 8 GPUs (chat 4, speech 2), and vision 6."""
    for account, gpus in [(lab.language, 8), (lab.chat, 4), (lab.speech, 2), (lab.vision, 6)]:
        lab.fund(account, gpus)
    return {"actor": lab.director, "account": lab.root, "pool": lab.pool, "period": NEXT, "weights": {}}


def planned(table):
    return {row.account.name: round(row.weight, 6) for row in table.rows}


def weights_now(lab):
    found = shares(lab.pool, clock.now(), DAY)
    return [round(found[each.pk].weight, 6) for each in (lab.language, lab.chat, lab.speech, lab.vision)]


def test_the_next_period_starts_when_this_one_ends(lab, plan):
    assert next_period(lab.root, lab.pool) == NEXT


def test_applying_the_prefilled_table_leaves_no_cliff(lab, plan):
    loans.lend(
        actor=lab.alice, allocation=lab.chat.allocations.get(), to=lab.speech, weight=1, period=days(2)
    )
    apply_rollover(**plan)
    for pause in ("29d 14h 59m 59s", "1s", "91d"):
        lab.sleep(pause)
        assert weights_now(lab) == [8, 4, 2, 6]


def test_children_keep_their_proportions_unless_changed(lab, plan):
    plan["weights"] = {lab.language.pk: 10}
    assert planned(preview_rollover(**plan)) == {"language": 10, "chat": 5, "speech": 2.5, "vision": 6}

    plan["weights"][lab.speech.pk] = 1
    assert "Only a manager of its parent" in preview_rollover(**plan).errors[0]
    accounts.set_member(actor=lab.director, account=lab.language, user=lab.director, role="manager")
    assert planned(preview_rollover(**plan)) == {"language": 10, "chat": 5, "speech": 1, "vision": 6}


def test_the_preview_says_who_is_unfunded_and_what_lapses_and_changes_nothing(lab, plan):
    lab.start(lab.bob, gpus=3)
    lab.wait("7d")
    table = preview_rollover(**plan | {"weights": {lab.language.pk: 0}})
    assert [row.account.name for row in table.unfunded] == ["language", "chat", "speech"]
    assert table.rows[-1].lapsing == (6 * 720 - 3 * 711) * HOUR
    assert Allocation.objects.count() == 4


def test_a_table_that_does_not_fit_is_not_applied_in_part(lab, plan):
    with pytest.raises(Refused, match="1 GPU more than it has"):
        apply_rollover(**plan | {"weights": {lab.vision.pk: 9}})
    assert Allocation.objects.count() == 4


def test_a_table_that_changed_since_its_preview_is_not_applied(lab, plan):
    seen = preview_rollover(**plan).fingerprint
    lab.cut(lab.vision.allocations.get(), 3)
    with pytest.raises(Conflict):
        apply_rollover(**plan, fingerprint=seen)


def test_planning_again_replaces_the_earlier_plan_and_starts_from_it(lab, plan):
    apply_rollover(**plan | {"weights": {lab.language.pk: 10}})
    by_manager = plan | {"actor": lab.manager, "account": lab.language}
    assert planned(preview_rollover(**by_manager)) == {"chat": 5, "speech": 2.5}
    apply_rollover(**by_manager | {"weights": {lab.chat.pk: 10, lab.speech.pk: 0}})
    apply_rollover(**plan | {"weights": {lab.language.pk: 5}})

    lab.sleep("40d")
    assert weights_now(lab) == [5, 5, 0, 6]


def test_an_allocation_that_runs_on_is_filled_up_and_not_doubled(lab, plan):
    lab.fund(lab.vision, 2, period=days(40))
    apply_rollover(**plan | {"weights": {lab.vision.pk: 6}})
    for pause in ("35d", "10d"):
        lab.sleep(pause)
        assert weights_now(lab)[-1] == 6


def test_a_period_that_has_already_ended_still_prefills_the_next(lab, plan):
    lab.sleep("32d")
    assert planned(preview_rollover(**plan | {"period": days(90)})) == {
        "language": 8,
        "chat": 4,
        "speech": 2,
        "vision": 6,
    }


def test_a_manager_plans_their_own_subtree_alone(lab, plan):
    with pytest.raises(PermissionDenied):
        preview_rollover(**plan | {"actor": lab.manager})
    own = plan | {"actor": lab.manager, "account": lab.language, "weights": {lab.vision.pk: 1}}
    assert "not in this table" in preview_rollover(**own).errors[0]


@pytest.mark.parametrize(
    "content",
    [
        "account,weight\nlanguage,7.5\nvision,\n",
        "\ufeffPlan for spring\r\n\r\nWeight;Account\r\n7,5;Language\r\n;\r\n",
        "account\tnote\tweight\n language \tmore\t7.50\n",
    ],
)
def test_a_sheet_reads_the_same_however_it_was_saved(lab, plan, content):
    assert read_weights(BytesIO(content.encode()), "plan.csv", preview_rollover(**plan)) == (
        {lab.language.pk: 7.5},
        [],
    )


@pytest.mark.parametrize(
    "content",
    ["account,weight\r\nréseau,1.5\r\n".encode("cp1252"), workbook([["account", "weight"], ["réseau", 1.5]])],
    ids=["Windows-1252", "xlsx"],
)
def test_a_sheet_with_an_accented_name_is_read_as_excel_saves_it(lab, plan, content):
    network = lab.add_account("réseau", lab.root, members=[lab.outsider])
    assert read_weights(BytesIO(content), "plan", preview_rollover(**plan)) == ({network.pk: 1.5}, [])


def through_a_sheet(plan, exported, changes):
    """What is planned after the table is exported, has weights changed, and is imported on a fresh page."""
    rows = [[path, changes.get(path, weight), *rest] for path, weight, *rest in rows_of(exported)]
    weights, errors = read_weights(BytesIO(workbook([HEADER, *rows])), "plan.xlsx", preview_rollover(**plan))
    table = preview_rollover(**plan | {"weights": weights})
    assert errors + table.errors == []
    return planned(table)


@pytest.mark.parametrize("manages_both", [False, True])
@pytest.mark.parametrize("typed_first", [8, 10])
def test_rows_left_alone_in_an_export_follow_their_parent(lab, plan, typed_first, manages_both):
    if manages_both:
        accounts.set_member(actor=lab.director, account=lab.language, user=lab.director, role="manager")
    exported = preview_rollover(**plan | {"weights": {lab.language.pk: typed_first, lab.vision.pk: 5}})
    assert through_a_sheet(plan, exported, {"language": 4}) == {
        "language": 4,
        "chat": 2,
        "speech": 1,
        "vision": 5,
    }


def test_siblings_of_a_row_that_was_changed_in_an_export_are_taken_as_written(lab, plan):
    accounts.set_member(actor=lab.director, account=lab.language, user=lab.director, role="manager")
    found = through_a_sheet(plan, preview_rollover(**plan), {"language": 10, "language/speech": 6})
    assert found == {"language": 10, "chat": 4, "speech": 6, "vision": 6}


@pytest.mark.parametrize("day", ["0d", "10d", "29d"])
def test_a_change_for_one_day_does_not_set_the_next_periods_weight(lab, plan, day):
    lab.sleep(day)
    lab.fund(lab.vision, 2, period=days(1))
    lab.fund(lab.add_account("visitors", lab.language, members=[lab.outsider]), 2, period=days(1))
    assert planned(preview_rollover(**plan)) == {
        "language": 8,
        "chat": 4,
        "speech": 2,
        "visitors": 0,
        "vision": 6,
    }


def test_a_lasting_cut_does_set_the_next_periods_weight(lab, plan):
    lab.sleep("20d")
    lab.cut(lab.vision.allocations.get(), 3)
    assert planned(preview_rollover(**plan))["vision"] == 3


def test_a_large_grant_for_one_day_does_not_move_the_next_period(lab):
    lab.fund(lab.language, 4)
    lab.fund(lab.vision, 12, period=days(1))
    assert next_period(lab.root, lab.pool) == NEXT


def test_the_plan_opens_on_the_period_that_was_planned_above_it(lab, plan):
    half_year = Period(date(2027, 4, 1), date(2027, 9, 30))
    apply_rollover(**plan | {"period": half_year})
    assert next_period(lab.language, lab.pool) == next_period(lab.root, lab.pool) == half_year


def test_the_plan_opens_on_the_period_that_its_account_was_granted(lab, plan):
    lab.fund(lab.language, 8, period=days(45, after=30))
    assert next_period(lab.language, lab.pool) == days(45, after=30)


def test_a_first_plan_ends_with_its_accounts_own_budget(lab):
    lab.fund(lab.language, 8)
    assert next_period(lab.language, lab.pool) == days(30)


def test_a_sheets_errors_are_told_by_row(lab, plan):
    content = b"account,weight\nchat,1\nvision,lots\nlanguage,-1\nlanguage/chat,1\nlanguage/chat,2\n"
    _, errors = read_weights(BytesIO(content), "plan.csv", preview_rollover(**plan))
    assert errors == [
        "plan.csv, line 2: Lab has no account 'chat'. Give its whole path.",
        "plan.csv, line 3: weight must be a number without a unit, not 'lots'.",
        "plan.csv, line 4: weight must be from 0 to 16, not '-1'.",
        "plan.csv, line 6: language/chat is also on line 5.",
    ]


def test_a_sheet_past_the_size_limit_is_refused(lab, plan):
    _, errors = read_weights(BytesIO(b"x" * 3_000_000), "plan.csv", preview_rollover(**plan))
    assert errors == ["plan.csv: it is larger than the limit of 2 MiB."]


def test_a_renewal_for_the_same_period_is_kept_and_changes_nobody_else(lab, plan):
    renewal = lab.fund(lab.vision, 7, period=NEXT)
    assert planned(preview_rollover(**plan)) == {"language": 8, "chat": 4, "speech": 2, "vision": 7}
    assert "already has 7 GPUs" in preview_rollover(**plan | {"weights": {lab.vision.pk: 3}}).errors[0]
    apply_rollover(**plan)
    assert lab.vision.allocations.latest("id") == renewal


def test_a_late_plan_starts_today_whatever_stopgap_was_granted(lab, plan):
    lab.sleep("32d")
    lab.fund(lab.vision, 2, period=days(3))
    period = next_period(lab.root, lab.pool)
    assert period == Period(date(2027, 4, 2), NEXT.last_day)
    apply_rollover(**plan | {"period": period})
    assert weights_now(lab) == [8, 4, 2, 6]


def test_planning_again_touches_and_tells_only_the_rows_that_change(lab, plan):
    apply_rollover(**plan)
    loan = {"to": lab.speech, "weight": 3, "period": days(7, after=40)}
    loans.lend(actor=lab.alice, allocation=lab.chat.allocations.latest("id"), **loan)
    assert apply_rollover(**plan | {"weights": {lab.vision.pk: 0}}) == []
    assert news(lab.bob)[-1] == "director planned nothing for vision, 31 Mar to 30 Jun 2027."
    lab.sleep("41d")
    assert weights_now(lab) == [8, 1, 5, 0]


def test_a_renewal_of_whole_months_is_whole_months():
    autumn = Period(date(2026, 10, 1), date(2026, 12, 31))
    assert autumn.repeated_from(date(2027, 1, 1)) == Period(date(2027, 1, 1), date(2027, 3, 31))
