import io
from datetime import date
from decimal import Decimal

import pytest
from django.core.exceptions import PermissionDenied

from budgets.accounting.periods import Period
from budgets.models import Allocation, Price
from budgets.money.funding_codes import codes_of
from budgets.services import decisions, moving, prices, rollover
from budgets.services.deputies import name_deputy
from budgets.services.standing_approvals import set_standing_approval
from gpuportal.core import audit
from gpuportal.core.errors import Refused
from gpuportal.core.lib.tables import InputError
from gpuportal.lab_file.formats.reading import read_lab
from gpuportal.lab_file.formats.writing import lab_as_yaml
from gpuportal.lab_file.services import applying
from tests.lab import days

from .office import APRIL, MARCH, utc

SUMMER = Period(date(2027, 6, 29), date(2027, 7, 31))


def codes(allocation):
    return [code for _, code in codes_of(allocation)]


@pytest.mark.parametrize(
    ("change", "why"),
    [
        ({"per_gpu_hour": Decimal("-1")}, "from 0 to"),
        ({"per_gpu_hour": Decimal("NaN")}, "from 0 to"),
        ({"per_gpu_hour": Decimal("1e99")}, "from 0 to"),
        ({"per_gpu_hour": Decimal("0.00001")}, "at most 4 decimals"),
        ({"first_day": date(1, 1, 1)}, "within 10 years"),
        ({"currency": "€"}, "three letters"),
        ({"currency": ""}, "needs the lab's currency"),
    ],
)
def test_a_wrong_price_is_refused(lab, change, why):
    with pytest.raises(Refused, match=why):
        prices.set_price(
            actor=lab.director, pool=lab.pool, **{"per_gpu_hour": Decimal(1), "currency": "EUR"} | change
        )


def test_a_price_cannot_bring_a_second_currency_and_a_repeat_changes_nothing(office, lab):
    with pytest.raises(Refused, match="prices are in EUR"):
        office.price("3", currency="USD")
    office.price("2.00", MARCH, currency="eur")
    assert audit.history(lab.pool).filter(action="pool.set_price").count() == Price.objects.count() == 1


def test_a_first_code_covers_all_open_days_and_a_later_one_begins_today(office, lab):
    office.go_to(utc(3, 10))
    office.code(office.chat, " A ", by=lab.manager)
    office.code(office.chat, "C", date(2027, 5, 1))
    office.code(office.chat, "B")
    office.code(office.chat, "B")
    assert codes_of(office.chat) == ((date.min, "A"), (date(2027, 3, 10), "B"))

    office.go_to(utc(4, 10))
    office.close(MARCH)
    office.code(office.vision, "V")
    assert codes_of(office.vision) == ((APRIL, "V"),)
    with pytest.raises(Refused, match="March 2027 is closed, so only an administrator"):
        office.code(office.chat, "D", date(2027, 3, 31), by=lab.manager)
    for wrong in ("a\nb", "a" * 101, "a\u202eb"):
        with pytest.raises(Refused, match="one line"):
            office.code(office.chat, wrong)
    with pytest.raises(Refused, match="within the allocation's period"):
        office.code(office.chat, "D", date.max)
    with pytest.raises(PermissionDenied):
        office.code(office.language, "D", by=lab.manager)


def test_a_new_allocation_has_the_code_that_was_asked_for_or_the_usual_one(office, lab):
    def approved(user, account, **options):
        return decisions.approve_request(actor=lab.manager, request=lab.ask(user, account, 24, **options))

    office.code(office.language, "GROUP")
    office.code(office.chat, "A")
    assert codes(approved(lab.alice, lab.language, new_project="new")) == ["GROUP"]
    assert codes(approved(lab.alice, lab.chat)) == ["A"]
    other = approved(lab.alice, lab.chat, funding_code="B")
    assert codes(other) == ["B"]
    assert codes(approved(lab.alice, lab.chat)) == []  # it has two, so neither is guessed
    assert codes(approved(lab.alice, lab.chat, kind="renewal", based_on=other, period=days(9, after=30))) == [
        "B"
    ]
    received = moving.transfer(actor=lab.manager, allocation=other, to=lab.speech, gpu_hours=1, reason="So.")
    assert codes(received) == ["GROUP"]
    with pytest.raises(Refused, match="has its allocation's code"):
        lab.ask(lab.alice, lab.chat, kind="top_up", based_on=other, funding_code="C")


def test_a_standing_approval_grants_no_new_code_and_a_deputy_sees_it(office, lab, api):
    office.code(office.chat, "A")
    set_standing_approval(actor=lab.manager, account=lab.language, pool=lab.pool, gpu_hours=100)
    usual, other = (lab.ask(lab.alice, lab.chat, 10, period=days(7), funding_code=code) for code in "AB")
    assert (codes(usual.allocation), other.state) == (["A"], "pending")
    assert "another funding code" in other.waits_because

    name_deputy(actor=lab.manager, user=lab.outsider, last_day=APRIL)
    seen = [api(user).get(f"/api/v1/requests/{other.pk}/").json() for user in (lab.outsider, lab.sam)]
    assert [each["funding_code"] for each in seen] == ["B", None]


def test_a_rollover_carries_the_last_code_on_and_a_new_plan_keeps_what_was_set_since(office, lab):
    def plan(weight):
        terms = {"account": lab.root, "pool": lab.pool, "period": SUMMER, "weights": {lab.vision.pk: weight}}
        return {each.account: each for each in rollover.apply_rollover(actor=lab.director, **terms)}

    office.code(office.vision, "A")
    office.code(office.vision, "B", APRIL)
    planned = plan(2)
    assert (codes(planned[lab.vision]), codes(planned[lab.language])) == (["B"], [])
    office.code(planned[lab.vision], "C", SUMMER.first_day)
    assert codes(plan(3)[lab.vision]) == ["C"]


def applied(lab, text, **options):
    described = read_lab(io.BytesIO(text.encode()), "lab.yaml")
    return [str(change) for change in applying.apply(actor=lab.director, lab=described, **options).changes]


def test_prices_and_codes_travel_in_a_lab_file(lab):
    assert "currency" not in lab_as_yaml()
    text = """
        currency: chf
        pools:
          h100: {prices: {2027-03-01: 2.10, 2027-07-01: 0.0125}}
          new: {gpus: 4, prices: {2027-03-01: 1}}
        allocations:
          - {account: vision, pool: new, first_day: 2027-03-01, last_day: 2027-03-31, weight: 1,
             funding_code: 007}
    """
    assert "h100 from 2027-07-01: 0.0125 a GPU-hour" in applied(lab, text)
    assert codes(Allocation.objects.get()) == ["007"]
    assert applied(lab, text) == applied(lab, lab_as_yaml(), remove=True) == []
    assert "currency: CHF\n" in lab_as_yaml()
    assert "    prices:\n      2027-03-01: 2.10\n" in lab_as_yaml()

    fewer = "pools: {h100: {prices: {2027-03-01: 2.2}}, new: {}}"
    assert applied(lab, fewer) == ["h100 from 2027-03-01: 2.10 → 2.20 a GPU-hour"]
    assert applied(lab, fewer, remove=True) == ["h100 from 2027-07-01: 0.0125 a GPU-hour"]


@pytest.mark.parametrize(
    ("written", "why"),
    [
        ("{2027-03-01: 2}", "currency: EUR"),
        ("{March: 2}", "is a day such as"),
        ("{2027-03-01: '2,50'}", "a number such as 2.50"),
        ("{2027-03-01: 2, 2027-03-01: 3}", "twice"),
        ("2.50", "key: value"),
    ],
)
def test_wrong_prices_in_a_lab_file_are_named(lab, written, why):
    with pytest.raises((Refused, InputError), match=why):
        applied(lab, f"pools: {{h100: {{prices: {written}}}}}")
