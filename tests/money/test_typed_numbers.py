"""Numbers with a decimal comma, or with commas between their thousands."""

from decimal import Decimal

import pytest
from django import forms
from django.urls import reverse

from budgets.models import Price
from gpuportal.core.lib.amounts import without_commas
from gpuportal.core.lib.durations import HOUR


@pytest.mark.parametrize(
    ("typed", "read"),
    [
        *[
            ("2,50", "2.50"),
            (" 0,125", "0.125"),
            (",5", ".5"),
            ("1,2345", "1.2345"),
            ("1234,567", "1234.567"),
        ],
        *[("1,200.5", "1200.5"), ("1,000,000", "1000000"), ("2.50", "2.50"), ("1234,567", "1234.567")],
        *[("1.000,5", "1.000,5"), ("1,2,3", "1,2,3"), ("1,20.5", "1,20.5")],
    ],
)
def test_a_comma_is_read_only_where_it_has_one_meaning(typed, read):
    assert without_commas(typed) == read


def test_no_form_has_a_box_that_would_drop_a_decimal_comma():
    reverse("prices")  # imports every view, and so every form

    def below(kind):
        return [kind, *(each for child in kind.__subclasses__() for each in below(child))]

    widgets = {
        f"{form.__name__}.{name}": field.widget.input_type
        for form in below(forms.BaseForm)
        if not form.__module__.startswith("django.")
        for name, field in getattr(form, "base_fields", {}).items()
        if isinstance(field, forms.FloatField | forms.DecimalField)
    }
    assert {"PriceForm.per_gpu_hour", "PoolSettingsForm.gap_hours"} <= widgets.keys()
    assert [name for name, kind in widgets.items() if kind == "number"] == []


def test_a_price_with_a_comma(lab, browse, api, gpuportal):
    def typed(text):
        price = {"pool": lab.pool.pk, "per_gpu_hour": text, "first_day": "2027-03-01", "currency": "EUR"}
        return browse(lab.director).post(reverse("prices"), price, follow=True).text

    assert "EUR 2.50" in typed("2,50")
    assert "Write 1.250 or 1250." in typed("1,250")
    assert "Write 1.250 or 1250." in gpuportal(lab.director, "prices", "--set", "1,250").err
    answer = api(lab.director).post("/api/v1/prices/", {"pool": lab.pool.name, "per_gpu_hour": "2,75"})
    assert "with a point" in answer.text
    assert Price.objects.get().per_gpu_hour == Decimal("2.5")
    assert "EUR 2.75" in gpuportal(lab.director, "prices", "--set", "2,75").out


@pytest.mark.parametrize(("typed", "gpu_hours"), [("1,200", 1200), ("1,5", 1.5)])
def test_hours_are_taken_as_the_pages_write_them_or_with_a_decimal_comma(lab, browse, typed, gpu_hours):
    grant = {"pool": lab.pool.pk, "first_day": "2027-03-02", "last_day": "2027-03-31", "gpu_hours": typed}
    browse(lab.director).post(reverse("grant", args=[lab.vision.pk]), grant)
    assert lab.vision.allocations.get().granted == gpu_hours * HOUR
