"""Random days in the budget office. Whatever is done, in whatever order, the books hold.

The checks here read the stored rows themselves, and `verify` must agree that nothing is wrong.
For a longer search: BOOKS_EXAMPLES=300 BOOKS_SEED=1 ./run test tests/budgets/test_books_hold.py
"""

import os
from collections import Counter
from contextlib import ExitStack
from datetime import datetime, timedelta
from decimal import Decimal
from functools import partial
from zoneinfo import ZoneInfo

import hypothesis
from django.db import transaction
from django.db.models import Sum
from django.test import override_settings
from hypothesis import strategies as st
from hypothesis.stateful import initialize, invariant, rule, run_state_machine_as_test
from pytest import approx  # noqa: PT013

from budgets.accounting import midnights
from budgets.accounting.capacity import room_in
from budgets.accounting.periods import Period
from budgets.accounting.timeline import Timeline
from budgets.accounting.weights import effective_weight, granted_weight, own_weight
from budgets.models import Account, Allocation, FundedInterval, LedgerEntry, Price, Request, StandingGrant
from budgets.money.price_book import PriceBook
from budgets.selectors.balances import balance_of
from budgets.selectors.follow_ups import suggest
from budgets.selectors.loans import loans_ahead
from budgets.selectors.previews import preview
from budgets.selectors.siblings import siblings_that_can_give
from budgets.services import (
    accounts,
    allocations,
    charging,
    closing_months,
    decisions,
    funding_codes,
    loans,
    moving,
    prices,
    rollover,
)
from budgets.services.standing_approvals import end_standing_approval, set_standing_approval
from gpuportal.core import clock
from gpuportal.core.clock import to_seconds
from gpuportal.core.errors import Refused
from scheduling.models import Job, Run
from scheduling.monitoring.reconciliation import differences_in
from tests.budgets import booking_rules
from tests.lab import HOUR
from tests.money.audit import Auditor

EXAMPLES, SEED = int(os.environ.get("BOOKS_EXAMPLES", 6)), int(os.environ.get("BOOKS_SEED", 0))
ZONE = "America/New_York"
# The clocks change on 14 March and 7 November, and October can be closed after a day.
FIRST_DAYS = [datetime(2027, month, day, tzinfo=ZoneInfo(ZONE)) for month, day in [(10, 31), (3, 10)]]
FOR_EVER = 2**32
HAIR = 1e-5

# Picks one of whatever there is at the time.
one = st.integers(0, 59)
weights = st.sampled_from([1, 2, 0.5, 4 / 3, 3])
fractions = st.sampled_from([0.5, 1 / 3, 0.9, 1])
lengths = st.sampled_from([3, 1, 2, 6])
delays = st.sampled_from([0, 0, 1, 4])


def pick(choices, number):
    choices = list(choices)
    return choices[number % len(choices)] if choices else None


def days(count, after=0):
    first = midnights.today() + timedelta(days=after)
    return Period(first, first + timedelta(days=count - 1))


def now():
    return to_seconds(clock.now())


def are_equal(one, other, start, end):
    return all(abs(step.level) < HAIR for step in (one - other).steps(start, end))


class Books:
    """All that is stored, at this moment."""

    def __init__(self):
        self.at = now()
        rows = Allocation.objects.select_related("account").prefetch_related("rates").order_by("id")
        self.allocations = {each.pk: each for each in rows}
        self.live = [each for each in self.allocations.values() if each.ends_at > clock.now()]
        self.periods = {pk: each.period for pk, each in self.allocations.items()}
        self.intervals = list(FundedInterval.objects.order_by("id"))
        self.ledger = list(
            LedgerEntry.objects.order_by("id").values_list("allocation", "kind", "gpu_seconds")
        )

    def used(self, belongs):
        return sum(each.cost_until(each.ends_at or clock.now()) for each in self.intervals if belongs(each))

    def left(self, allocation):
        return allocation.granted - self.used(lambda each: each.allocation_id == allocation.pk)

    @property
    def granted(self):
        return sum(each.granted for each in self.allocations.values())

    @property
    def weight(self):
        return granted_weight(self.allocations.values())


class Office(booking_rules.BookingRules):
    def __init__(self, lab, time_machine, done):
        super().__init__()
        self.lab, self.time_machine, self.done = lab, time_machine, done
        self.undo, self.books = ExitStack(), None
        # The most that a cut has ever overdrawn each allocation by.
        self.overdrawn = Counter()
        self.auditor = Auditor(lab)

    @initialize(first_day=st.sampled_from(FIRST_DAYS), second=st.integers(0, 24 * HOUR - 1))
    def open_the_office(self, first_day, second):
        """language is full, chat has lent to speech, and applied has one day more than the others."""
        lab = self.lab
        self.undo.enter_context(override_settings(TIME_ZONE=ZONE))
        self.undo.enter_context(transaction.atomic())
        self.time_machine.move_to(first_day + timedelta(seconds=second), tick=False)
        lab.cluster.__init__()
        for name, weight in [("language", 8), ("chat", 5), ("speech", 3), ("vision", 2)]:
            lab.fund(self.account(name), weight, period=days(8))
        chat = Allocation.objects.get(account=lab.chat)
        loans.lend(actor=lab.director, allocation=chat, to=lab.speech, weight=2, period=days(5))
        lab.fund(self.account("applied"), 5, period=days(5, after=4))
        self.book_at_the_start()
        price = {"per_gpu_hour": Decimal("2.3333"), "first_day": midnights.today(), "currency": "USD"}
        prices.set_price(actor=lab.director, pool=lab.pool, **price)
        lab.start(lab.alice, 2, "8h")
        self.books = Books()

    def teardown(self):
        try:
            if self.books:
                assert list(differences_in(self.lab.pool)) == []
        finally:
            if self.books:
                transaction.set_rollback(True)
            self.undo.close()

    def account(self, name):
        return Account.objects.get(name=name)

    def any_account(self, number, **conditions):
        return pick(Account.objects.filter(**conditions).exclude(parent=None).order_by("id"), number)

    def sibling(self, account, number):
        return pick(
            Account.objects.filter(parent=account.parent_id).exclude(pk=account.pk).order_by("id"), number
        )

    def send(self, service, **arguments):
        """As a form does: show the result, then make the change. Return the new books, unless refused."""
        change = partial(service, actor=self.lab.director, **arguments)
        try:
            shown = {
                effect.after.allocation.pk if effect.before else None: effect for effect in preview(change)
            }
        except Refused:
            return None
        change()
        before, after = self.books, Books()
        for pk, old in before.allocations.items():
            new = after.allocations[pk]
            if pk not in shown:
                assert new.granted == old.granted
                assert are_equal(effective_weight([old]), effective_weight([new]), now(), FOR_EVER)
        made = [each for pk, each in after.allocations.items() if pk not in before.allocations]
        assert bool(made) == (None in shown)
        for pk, effect in shown.items():
            new = after.allocations[pk] if pk else made[-1]
            assert (effect.after.left, effect.after.allocation.period) == (balance_of(new).left, new.period)
            for step in effect.weights:
                real = effective_weight([new]).steps(to_seconds(step.starts_at), to_seconds(step.ends_at))
                assert all(each.level == approx(step.after, abs=HAIR) for each in real)
        self.done[service.__name__] += 1
        return after

    def assert_only_moved(self, after):
        assert after.granted == self.books.granted
        assert are_equal(after.weight, self.books.weight, now(), FOR_EVER)

    @rule(seconds=st.sampled_from([4 * 24 * HOUR, 24 * HOUR, 0]), more=st.integers(1, 24 * HOUR))
    def wait(self, seconds, more):
        self.time_machine.shift(seconds + more)
        self.lab.pool.refresh_from_db()
        charging.settle(self.lab.pool, clock.now())
        for month in PriceBook().open_months()[:-1]:
            closing_months.close_month(actor=self.lab.director, month=month)
            self.done["close"] += 1

    @rule(zone=st.sampled_from(["Asia/Tokyo", "America/Los_Angeles", "Europe/Paris"]))
    def change_the_time_zone(self, zone):
        bounds = {period: (period.starts_at, period.ends_at) for period in self.books.periods.values()}
        self.undo.enter_context(override_settings(TIME_ZONE=zone))
        assert Books().periods == self.books.periods
        assert all((period.starts_at, period.ends_at) == bounds[period] for period in bounds)

    @rule(who=one, length=lengths, delay=delays, part=fractions)
    def grant(self, who, length, delay, part):
        account, period = self.any_account(who), days(length, delay)
        if most := room_in(account.parent, self.lab.pool, period).most_hours:
            asked = {"account": account, "pool": self.lab.pool, "period": period, "gpu_hours": part * most}
            after = self.send(allocations.grant, **asked)
            assert after, "What the form says will fit is refused."
            assert after.granted - self.books.granted == approx(part * most * HOUR, abs=1)

    @rule(who=one, giver=one, weight=weights, length=lengths, delay=delays)
    def approve_at_a_siblings_cost(self, who, giver, weight, length, delay):
        account, period = self.any_account(who), days(length, delay)
        asked = self.ask(account, period, weight * period.seconds / HOUR)
        room = room_in(account.parent, self.lab.pool, period)
        offered = siblings_that_can_give(asked, room, room.missing_weight(asked.gpu_seconds))
        if not room.shortfall(asked.gpu_seconds) or not offered:
            return
        old = self.books.allocations[pick(offered, giver).allocation.pk]
        after = self.send(decisions.approve_request, request=asked, take_from=old)
        assert after, "A sibling that the page offers cannot give."
        new = after.allocations[old.pk]
        lost = (own_weight([old]) - own_weight([new])).at(room.start)
        assert old.granted - new.granted == approx(lost * period.seconds, abs=1.5)
        if room.ungranted_seconds >= 0:
            assert weight - room.free_weight - HAIR <= lost <= weight + HAIR
        self.done["at a sibling's cost"] += 1

    @rule(who=one, kind=st.sampled_from(["new", "top_up", "extension"]), length=lengths, delay=delays)
    def ask_under_a_standing_approval(self, who, kind, length, delay):
        """Twice, for over half of the limit. It is then ended, since the other rules' requests must wait."""
        account, options, period = self.any_account(who), {}, days(length, delay)
        if kind != "new" and (basis := pick(self.books.live, who)):
            account, options, period = (
                basis.account,
                {"kind": kind, "based_on": basis},
                suggest(kind, basis).period,
            )
        place = {"account": account.parent, "pool": self.lab.pool}
        approval = set_standing_approval(actor=self.lab.director, gpu_hours=40, **place)
        asked = [self.ask(account, period, 24, **options) for _ in range(1 if kind == "extension" else 2)]
        end_standing_approval(actor=self.lab.director, approval=approval)

        granted = sum(each.by_standing_approval for each in asked)
        assert Books().granted - self.books.granted == granted * 24 * HOUR <= 40 * HOUR
        assert all(each.by_standing_approval != bool(each.waits_because) for each in asked)
        by_month = StandingGrant.objects.values("allocation__account", "day__month").annotate(
            all=Sum("gpu_seconds")
        )
        assert all(each["all"] <= 40 * HOUR for each in by_month)
        self.done["by standing approval"] += granted

    @rule(which=one, part=st.sampled_from([0.5, 0.2, 0.9, 0]))
    def cut(self, which, part):
        if not (old := pick(self.books.live, which)):
            return
        start = max(now(), to_seconds(old.starts_at))
        typed = part * effective_weight([old]).at(start)
        if after := self.send(allocations.cut_allocation, allocation=old, weight=typed, reason="Less."):
            weight = effective_weight([after.allocations[old.pk]])
            assert weight.at(start) == approx(typed, abs=HAIR)
            assert all(step.level < typed + HAIR for step in weight.steps(start, FOR_EVER))

    @rule(which=one, to=one, hours=st.sampled_from([None, 30.25, 100]))
    def transfer(self, which, to, hours):
        if (old := pick(self.books.live, which)) and (sibling := self.sibling(old.account, to)):
            asked = {"allocation": old, "to": sibling, "gpu_hours": hours, "reason": "A deadline."}
            if after := self.send(moving.transfer, **asked):
                self.assert_only_moved(after)

    @rule(which=one, hours=st.sampled_from([None, 30.25]))
    def hand_back(self, which, hours):
        old = pick(self.books.live, which)
        if old and (after := self.send(moving.hand_back, allocation=old, gpu_hours=hours)) and hours:
            assert self.books.granted - after.granted == hours * HOUR

    @rule(which=one, to=one, weight=weights, length=lengths, delay=delays)
    def lend(self, which, to, weight, length, delay):
        if (old := pick(self.books.live, which)) and (sibling := self.sibling(old.account, to)):
            asked = {"allocation": old, "to": sibling, "weight": weight, "period": days(length, delay)}
            if after := self.send(loans.lend, **asked):
                self.assert_only_moved(after)

    @rule(which=one)
    def recall(self, which):
        lent = [(each, loan) for each in self.books.live for loan in loans_ahead(each) if loan.is_lent]
        if lent:
            old, loan = pick(lent, which)
            if after := self.send(loans.recall_loan, allocation=old, to=loan.other, period=loan.period):
                self.assert_only_moved(after)
                assert loan not in loans_ahead(after.allocations[old.pk])

    @rule(who=one, to=one, with_budget=st.booleans(), leave_savings=st.booleans())
    def move(self, who, to, with_budget, leave_savings):
        account = self.any_account(who)
        elsewhere = Account.objects.filter(is_project=False).exclude(pk__in=[account.pk, account.parent_id])
        parent = pick(elsewhere.order_by("id"), to)
        with_budget &= parent.parent_id == account.parent_id
        asked = {"parent": parent, "with_budget": with_budget, "leave_savings": leave_savings}
        after = self.send(accounts.move_account, account=account, **asked)
        if after and not with_budget and not leave_savings:
            self.assert_only_moved(after)

    @rule(which=one, kind=st.sampled_from(["extension", "top_up", "renewal"]))
    def ask_for_a_follow_up(self, which, kind):
        if basis := pick(self.books.live, which):
            usual = suggest(kind, basis)
            self.ask(basis.account, usual.period, usual.gpu_hours, kind=kind, based_on=basis)

    @rule(which=one, hours=st.sampled_from([24, None]))
    def approve_a_follow_up(self, which, hours):
        waiting = Request.objects.filter(state="pending").exclude(based_on=None).order_by("id")
        if not (asked := pick(waiting, which)):
            return
        old = self.books.allocations[asked.based_on_id]
        was_cut_off = any(rate.ends_at > old.ends_at for rate in old.rates.all())
        after = self.send(decisions.approve_request, request=asked, gpu_hours=hours)
        if after and asked.kind == "extension" and not was_cut_off:
            asked.refresh_from_db()
            assert after.allocations[old.pk].granted == old.granted + asked.approved_gpu_seconds
            assert after.allocations[old.pk].ends_at == asked.approved_period.ends_at

    @rule(who=one, row=one, weight=weights, delay=st.sampled_from([9, 1]))
    def plan(self, who, row, weight, delay):
        group = pick(Account.objects.filter(is_project=False).order_by("id"), who)
        child = pick(group.children.order_by("id"), row)
        asked = {
            "actor": self.lab.director,
            "account": group,
            "pool": self.lab.pool,
            "period": days(7, delay),
        }
        asked["weights"] = {child.pk: weight} if child else {}
        table = rollover.preview_rollover(**asked)
        try:
            rollover.apply_rollover(**asked, fingerprint=table.fingerprint)
        except Refused:
            return
        after, start, end = Books(), to_seconds(table.period.starts_at), to_seconds(table.period.ends_at)
        for each in table.rows:
            planned = own_weight(a for a in after.allocations.values() if a.account == each.account)
            assert are_equal(planned, each.planned, max(start, now()), end)
        self.done["plan"] += 1

    @rule(who=one, gpus=st.sampled_from([8, 2]), slice=st.sampled_from(["8h", "1h"]))
    def run(self, who, gpus, slice):
        lab = self.lab
        lab.submit(lab.director, gpus, slice, project=self.any_account(who, is_project=True))
        lab.dispatch()
        lab.dispatch()

    @rule(which=one, is_lost=st.booleans(), after_s=st.integers(1, HOUR))
    def end_a_run(self, which, is_lost, after_s):
        """One that is lost inside its slice is refunded."""
        if job := pick(Job.objects.filter(state="running").order_by("id"), which):
            self.time_machine.shift(after_s)
            (self.lab.cluster.lose if is_lost else self.lab.cluster.exit)(job)
            self.lab.dispatch()

    @rule(price=st.sampled_from(["0.0137", "1.005", "0", "19.99"]), delay=st.integers(-6, 2), remove=one)
    def change_a_price(self, price, delay, remove):
        lab, first_day = self.lab, midnights.today() + timedelta(days=delay)
        prices.set_price(actor=lab.director, pool=lab.pool, per_gpu_hour=Decimal(price), first_day=first_day)
        if remove % 3 == 2:
            prices.remove_price(actor=lab.director, price=pick(Price.objects.order_by("id"), remove))
        self.done["price"] += 1

    @rule(which=one, code=st.sampled_from(["A", "B", ""]), delay=st.integers(-6, 1))
    def change_a_code(self, which, code, delay):
        paying = {each.allocation_id for each in self.books.intervals}
        allocation = self.books.allocations[pick(sorted(paying), which)]
        first_day = min(midnights.today() + timedelta(days=delay), allocation.period.last_day)
        funding_codes.set_funding_code(
            actor=self.lab.director, allocation=allocation, code=code, first_day=first_day
        )
        self.done["code"] += 1

    @rule(currency=st.sampled_from(["JPY", "EUR"]), who=one)
    def change_the_currency_and_a_name(self, currency, who):
        prices.set_currency(actor=self.lab.director, currency=currency)
        account = self.any_account(who)
        accounts.rename_account(actor=self.lab.director, account=account, name=f"{account.name}2")

    def ask(self, account, period, hours, **options):
        return self.lab.ask(self.lab.asker, account, hours=hours, period=period, **options)

    @invariant()
    def the_books_hold(self):
        before, self.books = self.books, Books()
        the_past_is_unchanged(before, self.books)
        the_ledger_adds_up(self.books)
        weights_nest(self.books, self.lab.pool)
        hours_nest(self.books, self.overdrawn)
        booking_rules.bookings_hold(self.books, self.lab.pool)
        self.done["corrections seen"] += self.auditor.check()
        if len(self.books.ledger) > len(before.ledger):
            assert list(differences_in(self.lab.pool)) == []
            self.done.update(kind for _, kind, _ in self.books.ledger[len(before.ledger) :])


def the_past_is_unchanged(before, after):
    assert after.ledger[: len(before.ledger)] == before.ledger
    assert booking_rules.time_paid_until(after, before.at) == booking_rules.time_paid_until(before, before.at)
    for pk, old in before.allocations.items():
        assert are_equal(effective_weight([old]), effective_weight([after.allocations[pk]]), 0, before.at)
    for old, new in zip(before.intervals, after.intervals, strict=False):
        assert (new.allocation_id, new.lineage) == (old.allocation_id, old.lineage)
        if (
            old.run_id
            and old.ends_at
            and (new.refunded_until or new.ends_at) != (old.refunded_until or old.ends_at)
        ):
            # A run that was killed while the dispatcher was down is found to have ended in the past.
            assert new.ends_at == max(new.starts_at, Run.objects.get(pk=new.run_id).ended_at)


def the_ledger_adds_up(books):
    for pk, allocation in books.allocations.items():
        entries = sum(amount for payer, _, amount in books.ledger if payer == pk)
        assert entries == allocation.granted - allocation.charged
        assert allocation.granted >= 0


def weights_nest(books, pool):
    def weight_in(belongs):
        return granted_weight(each for each in books.allocations.values() if belongs(each.account))

    for group in Account.objects.filter(is_project=False):
        over = weight_in(lambda account, pk=group.pk: account.parent_id == pk) - weight_in(group.__eq__)
        assert all(step.level < group.is_root * pool.gpus + HAIR for step in over.steps(now(), FOR_EVER))
    for allocation in books.allocations.values():
        weight = granted_weight([allocation])
        assert weight.lowest(now(), FOR_EVER).level > -HAIR
        assert are_equal(weight, Timeline(), max(now(), to_seconds(allocation.ends_at)), FOR_EVER)


def hours_nest(books, overdrawn):
    """What was spent below a group, and what still can be, is no more than it was given."""
    for allocation in books.allocations.values():
        overdrawn[allocation.pk] = max(overdrawn[allocation.pk], -books.left(allocation))
    # A slice stands after a cut, a refund may follow a move, and a grant is rounded to the second.
    leeway = overdrawn.total() + sum(each.refunded for each in books.intervals) + len(books.allocations)
    leeway += booking_rules.refunded_for_lacks()
    for group in Account.objects.filter(is_project=False).exclude(parent=None):
        below = f"/{group.pk}/"
        spent = books.used(lambda interval, below=below: below in interval.lineage)
        projects = [each for each in books.live if each.account.is_project and below in each.account.lineage]
        given = sum(each.granted for each in books.allocations.values() if each.account == group)
        assert spent + sum(max(0, books.left(each)) for each in projects) <= given + leeway


def test_the_books_hold_whatever_is_done(lab, time_machine):
    lab.add_account("robots", lab.add_account("applied", lab.root, manager=lab.manager), members=[lab.bob])
    # The director may then decide everything, and is asked by someone who is in every account.
    lab.asker = lab.outsider
    for account in Account.objects.exclude(parent=None):
        account.memberships.create(user=lab.director, role="manager")
        account.memberships.create(user=lab.asker)

    done = Counter()
    search = hypothesis.settings(
        max_examples=EXAMPLES,
        stateful_step_count=30,
        deadline=None,
        database=None,
        suppress_health_check=list(hypothesis.HealthCheck),
        # Shrinking a failure takes many minutes, and 30 steps can be read as they are.
        phases=[hypothesis.Phase.generate],
        report_multiple_bugs=False,
    )
    run_state_machine_as_test(hypothesis.seed(SEED)(lambda: Office(lab, time_machine, done)), settings=search)
    print(done)
    del done["corrections seen"], done["price"], done["code"]  # these are never refused
    assert done.total() > 5 * EXAMPLES, "Nearly everything was refused."
