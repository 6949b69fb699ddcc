"""A form that is sent twice is carried out once."""

import re
from datetime import timedelta
from html.parser import HTMLParser

import pytest
from django.conf import settings
from django.urls import reverse

from budgets.models import Allocation
from gpuportal.core.models import KeyedCall, Token
from gpuportal.core.web import repeated_forms
from scheduling.models import Job, Maintenance
from tests.lab import HOUR, MORNING, last_run, state

TEMPLATES = sorted((settings.ASSETS_DIR / "templates").rglob("*.html"))


class Forms(HTMLParser):
    def __init__(self, text):
        super().__init__()
        self.hidden, self.sent_by_htmx = [], 0
        self.feed(text)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        if tag == "form":
            self.hidden.append((attributes, {}))
            self.sent_by_htmx += any(name in attributes for name in ("hx-post", "hx-boost"))
        elif tag == "input" and attributes.get("type") == "hidden" and self.hidden:
            self.hidden[-1][1][attributes["name"]] = attributes.get("value", "")


def drawn(client, page, action=None):
    """The hidden entries of the page's last form that posts to `action`."""
    forms = Forms(client.get(page).content.decode()).hidden
    return [
        entries for form, entries in forms if form.get("method") == "post" and form.get("action") == action
    ][-1]


@pytest.mark.parametrize("path", TEMPLATES, ids=lambda path: str(path.relative_to(settings.ASSETS_DIR)))
def test_every_form_has_a_key(path):
    text = path.read_text()

    for form in re.findall(r"<form\b.*?</form>", text, re.DOTALL):
        assert "{% csrf_token %}" in form or not re.search(r"method=.?post", form, re.IGNORECASE)
    assert not Forms(text).sent_by_htmx


def test_the_admins_forms_have_one_too(lab, browse):
    lab.submit(lab.bob)

    assert "form_key" in drawn(browse(lab.director), "/admin/scheduling/job/")


def test_a_double_click_extends_once_and_shows_the_first_answer(lab, browse):
    lab.fund_halves()
    job, client = lab.start(lab.bob), browse(lab.bob)
    url = reverse("extend-slice", args=[job.pk])
    entries = drawn(client, url) | {"by_s": "1h"}

    client.post(url, entries)
    client.cookies.pop("messages")  # the browser has dropped that answer
    second = client.get(client.post(url, entries)["Location"])

    assert last_run(job).slice_ends_at == MORNING + timedelta(hours=2)
    assert "Its slice now ends at" in second.content.decode()


@pytest.mark.parametrize(
    ("route", "typed"),
    [
        ("transfer", {"gpu_hours": 100, "reason": "A deadline."}),
        ("lend", {"weight": 1, "first_day": "2027-03-02", "last_day": "2027-03-05"}),
    ],
)
def test_hours_move_once(lab, browse, route, typed):
    lab.fund(lab.language, 8)
    chat, speech = lab.fund(lab.chat, 4), lab.fund(lab.speech, 4)
    client, url = browse(lab.manager), reverse(route, args=[chat.pk])
    entries = drawn(client, url) | typed | {"to": speech.account_id}

    assert [client.post(url, entries).status_code for _ in range(2)] == [302, 302]
    assert Allocation.objects.get(pk=chat.pk).rates.count() == 2


def test_back_and_the_button_again_says_that_it_was_sent(lab, browse):
    lab.dispatch()
    client, url = browse(lab.on_call), reverse("plan-maintenance", args=["h100"])
    window = {
        "nodes": "n1",
        "starts_at": "2027-03-02T09:00",
        "ends_at": "2027-03-02T10:00",
        "reason": "Cables.",
    }
    entries = drawn(client, url) | window
    first = client.post(url, entries)
    lab.sleep("5m")

    again = client.post(url, entries)

    assert Maintenance.objects.count() == 1
    assert "That was already sent" in again.content.decode()
    assert f'href="{first.url}"' in again.content.decode()


def test_a_reload_shows_the_same_token_and_the_database_cannot(lab, browse):
    client = browse(lab.bob)
    entries = drawn(client, "/profile/") | {"name": "laptop", "days": 30}

    first, second = (client.post("/profile/", entries) for _ in range(2))

    secret = first.context["secret"]
    assert (Token.objects.count(), secret in second.content.decode()) == (1, True)
    assert "no-store" in second["Cache-Control"]
    assert secret not in str(list(KeyedCall.objects.values()))
    lab.sleep("1m")
    assert secret not in client.post("/profile/", entries).content.decode()


def test_other_entries_or_a_fresh_form_are_carried_out(lab, browse):
    lab.fund_halves()
    client = browse(lab.bob)
    job = {"project": lab.vision.pk, "pool": lab.pool.pk, "gpus": 1, "command": "train", "funded": "True"}
    job["notice_signal"] = "SIGTERM"
    form = drawn(client, "/jobs/new/")

    for entries in (form | job, form | job, form | job | {"gpus": 2}, drawn(client, "/jobs/new/") | job):
        client.post("/jobs/new/", entries)

    assert list(Job.objects.order_by("id").values_list("gpus", flat=True)) == [1, 2, 1]


def test_a_form_that_changed_nothing_can_be_tried_again(lab, browse):
    job, client = lab.submit(lab.bob), browse(lab.bob)
    url = reverse("hold-job", args=[job.pk])
    entries = drawn(client, job.get_absolute_url(), url)
    Job.objects.update(state="held")
    client.post(url, entries)
    Job.objects.update(state="waiting")

    client.post(url, entries)

    assert state(job) == "held"


def test_the_second_click_waits_for_the_first(lab, browse, monkeypatch):
    job, client = lab.submit(lab.bob), browse(lab.bob)
    url = reverse("cancel-job", args=[job.pk])
    entries = drawn(client, job.get_absolute_url(), url)
    client.post(url, entries)
    KeyedCall.objects.update(status=None)
    monkeypatch.setattr(repeated_forms.time, "sleep", lambda _: KeyedCall.objects.update(status=302))

    assert client.post(url, entries)["Location"] == job.get_absolute_url()


def test_one_that_was_cut_off_is_not_repeated(lab, browse):
    job, client = lab.submit(lab.bob), browse(lab.bob)
    url = reverse("hold-job", args=[job.pk])
    entries = drawn(client, job.get_absolute_url(), url)
    client.post(url, entries)
    KeyedCall.objects.update(status=None)
    lab.sleep(f"{HOUR}s")

    assert "was cut off" in client.post(url, entries).content.decode()
