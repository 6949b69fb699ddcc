"""Mail and the webhook."""

import contextlib

from django.db import transaction

from budgets.reminders import send_reminders
from budgets.services import decisions
from gpuportal.celery import app
from gpuportal.core.models import Delivery, User
from gpuportal.core.services import delivery, notifications
from tests.lab import days, news


def test_a_request_is_mailed_to_its_decider_and_the_decision_to_its_requester(lab, mailbox):
    asked = lab.ask(lab.bob, lab.vision)
    [mail] = mailbox.collect()
    assert (mail["To"], mail["Subject"]) == (
        "director@example.org",
        "[GPU Portal] bob asks for 720 GPU-hours of h100 for vision.",
    )
    assert f"http://127.0.0.1:8000/requests/{asked.pk}/" in mail.get_content()

    decisions.refuse_request(actor=lab.director, request=asked, reason="No.\nBcc: someone@example.org")
    [mail] = mailbox.collect()
    assert (mail["To"], mail["Bcc"], mail.get_content_type()) == ("bob@example.org", None, "text/plain")
    assert mailbox.collect() == []


def test_nothing_is_sent_before_the_commit_or_after_a_rollback(
    lab, mailbox, django_capture_on_commit_callbacks
):
    with django_capture_on_commit_callbacks() as after_commit:
        with contextlib.suppress(ZeroDivisionError), transaction.atomic():
            lab.ask(lab.bob, lab.vision)
            raise ZeroDivisionError
        assert not Delivery.objects.exists()
        lab.ask(lab.bob, lab.vision)
    assert (len(after_commit), mailbox.mails) == (1, [])


def test_a_broker_that_is_down_does_not_fail_the_change(
    lab, mailbox, monkeypatch, django_capture_on_commit_callbacks
):
    monkeypatch.setattr(app, "send_task", lambda *args, **options: 1 / 0)
    with django_capture_on_commit_callbacks(execute=True):
        lab.ask(lab.bob, lab.vision)
    assert len(mailbox.collect()) == 1


def test_a_failed_mail_is_tried_again_later_and_in_the_end_given_up(lab, mailbox):
    mailbox.answer = "451 Try later"
    lab.ask(lab.bob, lab.vision)
    mailbox.collect()
    assert "Try later" in Delivery.objects.get().error
    mailbox.answer = "250 OK"
    assert mailbox.collect() == []
    lab.sleep("1m")
    assert len(mailbox.collect()) == 1

    mailbox.answer = "550 No such person"
    lab.ask(lab.bob, lab.vision)
    for _ in range(delivery.MOST_ATTEMPTS + 2):
        mailbox.collect()
        lab.sleep("1d")
    assert Delivery.objects.values_list("attempts", "due_at", "sent_at").last() == (
        delivery.MOST_ATTEMPTS,
        None,
        None,
    )


def test_a_muted_kind_is_neither_mailed_nor_new(lab, mailbox):
    notifications.set_preferences(actor=lab.director, muted=["request_waiting"])
    lab.ask(lab.bob, lab.vision)
    assert (mailbox.collect(), lab.director.notifications.filter(read_at=None).count()) == ([], 0)
    lab.sleep("3d")
    send_reminders()
    assert "has waited for a decision since 1 Mar 2027" in mailbox.collect()[0].get_content()


def test_five_allocations_that_end_in_one_week_make_one_mail(lab, mailbox):
    for count in range(20, 25):
        lab.fund(lab.vision, 1, period=days(count))
    mailbox.collect()

    mails = []
    for _ in range(25):
        lab.sleep("1d")
        send_reminders()
        mails += mailbox.collect()

    [mail] = mails
    assert mail.get_content().count("GPU-hours unspent so far") == 5


def test_a_budget_is_told_once_at_80_percent_and_once_when_spent(lab, channel):
    lab.fund(lab.vision, hours=100)
    lab.start(lab.bob)
    told = []
    for pause in ("79h", "1h", "1h", "20h", "1h"):
        lab.wait(pause)
        send_reminders()
        told.append(len(news(lab.bob)))
    assert told == [0, 1, 1, 3, 3]

    delivery.deliver_due()
    [post] = channel
    assert all(post.count(text) == 1 for text in ("is 80% used", "now runs as spare", "is spent"))


def test_the_webhook_gets_names_as_text_and_is_retried(lab, channel):
    User.objects.filter(pk=lab.bob.pk).update(full_name="<!channel> & co")
    channel.status = 503
    asked = lab.ask(User.objects.get(pk=lab.bob.pk), lab.vision)
    delivery.deliver_due()
    channel.status = 200
    lab.sleep("1m")
    delivery.deliver_due()
    link = f"<http://127.0.0.1:8000/requests/{asked.pk}/|Open>"
    assert channel == [f"&lt;!channel&gt; &amp; co asks for 720 GPU-hours of h100 for vision. {link}"]


def test_a_webhook_that_redirects_has_not_been_told(lab, channel):
    channel.status = 302
    lab.ask(lab.bob, lab.vision)
    delivery.deliver_due()
    assert Delivery.objects.get(recipient=None, sent_at=None).error == "HTTP Error 302: Found"


def test_a_failed_job_reaches_mail_and_webhook(lab, mailbox, channel):
    lab.fund(lab.vision, 1)
    lab.cluster.exit(lab.start(lab.bob), code=3)
    lab.dispatch()
    assert "exited with code 3" in mailbox.collect()[0].get_content()
    assert "exited with code 3" in channel[0]


def test_the_api_lists_failed_messages_without_their_links(lab, api):
    Delivery.objects.create(recipient=lab.bob, text="Sent.")
    Delivery.objects.create(recipient=lab.bob, text="Choose one at:", link="/password/abc/", error="Refused")

    answer = api(lab.director).get("/api/v1/failed-messages/")

    assert [each["error"] for each in answer.json()["results"]] == ["Refused"]
    assert "/password/" not in answer.text
