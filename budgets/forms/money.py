"""Forms for prices, the currency and funding codes."""

from typing import Any

from django import forms
from django.utils import timezone

from budgets.models import FundingCode, Pool
from budgets.money.price_book import PriceBook
from gpuportal.core.web.forms import AS_CODE, DayField, DecimalField


def funding_code_field(help_text: str) -> forms.CharField:
    return forms.CharField(
        label="Funding code",
        required=False,
        max_length=FundingCode.LONGEST,
        help_text=help_text,
        widget=forms.TextInput(AS_CODE),
    )


def offer_funding_code(form: forms.Form) -> None:
    """For a form that leads to a new allocation. A lab without prices is not asked."""
    if PriceBook().is_in_use:
        form.fields["funding_code"] = funding_code_field(
            "The grant or cost centre that pays. Leave it empty for the account's usual one."
        )


class CurrencyForm(forms.Form):
    currency = forms.CharField(max_length=3, help_text="Its code of three letters, such as EUR or USD.")


class PriceForm(CurrencyForm):
    pool = forms.ModelChoiceField(Pool.objects.all(), empty_label=None)
    per_gpu_hour = DecimalField(label="Price of a GPU-hour")
    first_day = DayField(initial=timezone.localdate, help_text="It holds until the pool's next price.")
    field_order = ["pool", "first_day", "per_gpu_hour"]

    def __init__(self, *args: Any, book: PriceBook, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if book.is_in_use:
            del self.fields["currency"]
            self.fields["per_gpu_hour"].label = f"Price of a GPU-hour, in {book.currency}"


class FundingCodeForm(forms.Form):
    code = funding_code_field("Leave it empty for none.")
    first_day = DayField(help_text="Use from this day on is billed to it, in place of any later code.")


class StatementChoiceForm(forms.Form):
    account = forms.IntegerField(required=False, min_value=1, max_value=2**63 - 1)
    month = forms.CharField(required=False)
    code = funding_code_field("")
    export = forms.ChoiceField(required=False, choices=[("csv", "CSV"), ("xlsx", "XLSX")])
