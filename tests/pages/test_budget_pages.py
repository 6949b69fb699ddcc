import pytest

from budgets.models import Account, Allocation, Request
from budgets.services import decisions
from gpuportal.core.models import User
from tests.lab import HOUR

THIRTY_DAYS = {"first_day": "2027-03-01", "last_day": "2027-03-30"}


def request_form(lab, **changes):
    form = {"account": lab.vision.pk, "pool": lab.pool.pk, "gpu_hours": "7200", "purpose": "Depth models."}
    return form | THIRTY_DAYS | {"form_key": "once"} | changes


def test_a_request_is_previewed_sent_and_approved(lab, browse):
    preview = browse(lab.bob).post(
        "/requests/new/", request_form(lab, purpose=""), headers={"HX-Request": "true"}
    )
    assert "10 GPUs" in preview.text
    assert "To be decided by <strong>director" in preview.text
    for _ in range(2):
        browse(lab.bob).post("/requests/new/", request_form(lab))
    url = Request.objects.get().get_absolute_url()
    assert "Your decision" not in browse(lab.bob).get(url).text

    assert "Depth models." in browse(lab.director).get("/").text
    page = browse(lab.director).get(url)
    assert "It fits" in page.text
    answer = browse(lab.director).post(url, page.context["form"].initial | {"approve": ""}, follow=True)

    assert "gets a weight of 10 GPUs" in answer.text
    assert Allocation.objects.get().granted == 7200 * HOUR
    assert "7,200" in browse(lab.bob).get("/").text


@pytest.mark.parametrize(
    ("field", "typed"),
    [
        ("gpu_hours", "-5"),
        ("gpu_hours", "0"),
        ("gpu_hours", "NaN"),
        ("gpu_hours", "1e30"),
        ("gpu_hours", "1e999999"),
        ("last_day", "2027-02-01"),
        ("last_day", "9999-12-31"),
        ("first_day", "01/02/2027"),
    ],
)
def test_bad_input_gets_a_message_beside_its_field_and_is_kept(lab, browse, field, typed):
    page = browse(lab.bob).post("/requests/new/", request_form(lab, **{field: typed}))
    assert list(page.context["form"].errors) == [field]
    assert f'value="{typed}"' in page.text
    assert "Depth models." in page.text


def test_a_refusal_from_an_old_page_says_what_happened(lab, browse):
    asked = lab.ask(lab.bob, lab.vision)
    decisions.approve_request(actor=lab.director, request=asked)
    form = {"refuse": "", "reason": "No.", "version": 1}
    page = browse(lab.director).post(asked.get_absolute_url(), form, follow=True)
    assert "Nothing was changed: this request was already approved by director." in page.text


def test_an_approval_without_room_says_what_is_left(lab, browse):
    lab.fund(lab.language, 12)
    asked = lab.ask(lab.bob, lab.vision, hours=7200)
    form = THIRTY_DAYS | {"approve": "", "gpu_hours": 7200, "version": 1}
    page = browse(lab.director).post(asked.get_absolute_url(), form)
    assert "At most 2,880 GPU-hours" in page.context["form"].errors["gpu_hours"][0]


def test_a_manager_who_is_not_staff_runs_their_subtree_through_the_pages(lab, browse):
    lab.fund(lab.language, 8)
    manager = browse(lab.manager)
    manager.post(f"/accounts/{lab.language.pk}/new/", {"name": "code", "is_project": "True"})
    code = Account.objects.get(name="code")
    manager.post(code.get_absolute_url(), {"user": lab.outsider.username, "role": "member"})
    manager.post(f"/accounts/{code.pk}/grant/", THIRTY_DAYS | {"pool": lab.pool.pk, "gpu_hours": 720})
    page = manager.get(code.get_absolute_url()).text
    assert all(text in page for text in ("outsider", "0 of 720"))

    manager.post(f"/allocations/{code.allocations.get().pk}/cut/", {"weight": 0, "reason": "Done."})
    manager.post(f"/accounts/{code.pk}/members/{lab.outsider.pk}/remove/")
    manager.post(f"/accounts/{code.pk}/archive/")
    assert not lab.manager.is_staff
    assert Account.objects.filter(name="code", archived_at__isnull=False, memberships=None).exists()


def test_a_manager_is_offered_peoples_names_and_told_of_a_mistyped_one(lab, browse):
    User.objects.filter(pk=lab.outsider.pk).update(full_name="O. <Sider>")
    answer = browse(lab.manager).post(lab.chat.get_absolute_url(), {"user": "outsidr", "role": "member"})
    assert "No active person has the username outsidr." in answer.text
    assert '<option value="outsider">O. &lt;Sider&gt;</option>' in answer.text


def test_an_allocations_page_and_plot_follow_a_running_job(lab, browse):
    allocation = lab.fund(lab.vision, 8)
    lab.start(lab.bob, gpus=4)
    lab.sleep("10h")

    refresh = browse(lab.sam).get(allocation.get_absolute_url(), headers={"HX-Request": "true"})
    assert '<dd id="used">40</dd>' in refresh.text
    assert "<html" not in refresh.text
    traces = {
        trace["name"]: trace
        for trace in browse(lab.sam).get(f"/allocations/{allocation.pk}/plot/").json()["data"]
    }
    assert (traces["Hours left"]["y"][0], traces["Hours left"]["y"][-1]) == (5760, 5720)
    assert set(traces["GPUs in use"]["y"]) == {4}
    assert set(traces["Weight"]["y"]) == {8}


def test_the_pools_plot_splits_use_by_account_and_keeps_names_as_text(lab, browse):
    marked_up = lab.add_account("<b>x", lab.root, members=[lab.outsider])
    lab.fund(marked_up, 8)
    lab.start(lab.outsider, gpus=3)
    lab.start(lab.bob, gpus=2, funded=False)
    lab.sleep("1h")
    data = browse(lab.sam).get("/pools/h100/plot/").json()["data"]
    assert {trace["name"]: set(trace["y"]) for trace in data} == {"&lt;b&gt;x": {3}, "Spare": {2}}


@pytest.mark.parametrize(
    ("gpu_hours", "told"),
    [
        ("", "language can still grant 5,760 GPU-hours"),
        (720, "It fits: a weight of 1 GPU"),
        (7200, "At most 5,760 GPU-hours fit"),
    ],
)
def test_the_grant_form_says_what_fits_while_it_is_typed(lab, browse, gpu_hours, told):
    lab.fund(lab.language, 8)
    typed = THIRTY_DAYS | {"pool": lab.pool.pk, "gpu_hours": gpu_hours}

    answer = browse(lab.manager).post(
        f"/accounts/{lab.chat.pk}/grant/", typed, headers={"HX-Request": "true"}
    )

    assert told in answer.text
    assert not lab.chat.allocations.exists()
