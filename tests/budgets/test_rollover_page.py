"""The planning page's buttons, with a file chosen."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile

from budgets.models import Allocation


@pytest.fixture
def press(lab, browse):
    lab.fund(lab.vision, 8)
    client, url = browse(lab.director), f"/accounts/{lab.root.pk}/rollover/"
    form = {"pool": lab.pool.pk, "first_day": "2027-03-31", "last_day": "2027-06-30"}

    def on(page, button, sheet=None):
        shown = (page or client.get(url)).context
        fields = {f"weight-{row.account.pk}": value for row, value, _ in shown["rows"]}
        fields |= {"fingerprint": shown["table"].fingerprint, button: ""}
        if sheet is not None:
            fields["sheet"] = SimpleUploadedFile("plan.csv", sheet)
        return client.post(url, form | fields, follow=True)

    return on


@pytest.mark.parametrize("button", ["apply", "preview", "import"])
def test_a_chosen_file_is_shown_before_anything_is_applied(lab, press, button):
    page = press(None, button, b"account,weight\nvision,2.333333\n")
    assert "Nothing is applied yet" in page.text
    assert Allocation.objects.count() == 1

    assert "Applied: 1 new allocation for" in press(page, "apply").text
    assert lab.vision.allocations.latest("id").granted == pytest.approx(2.3333 * 92 * 86400, abs=1)


@pytest.mark.parametrize("sheet", [b"account,weight\nnope,1\n", b""])
def test_a_file_that_cannot_be_read_stops_apply(press, sheet):
    assert "Applied" not in press(None, "apply", sheet).text
    assert Allocation.objects.count() == 1
